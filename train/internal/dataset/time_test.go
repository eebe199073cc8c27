package dataset

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/feature"
)

// cutLabels cuts data by the column t, and returns the sorted labels of each period's pieces.
func cutLabels(t *testing.T, opts Options, share float64, paths ...string) (early, late []float32, d *Description) {
	t.Helper()
	opts.Label, opts.Task, opts.Time = "y", string(feature.Regression), "t"
	d, enc := scanned(t, opts, paths...)
	d, err := new(Scanner).CutByTime(t.Context(), d, enc, opts, share)
	testkit.NoError(t, err)
	labelsOf := func(period *Description) (labels []float32) {
		for _, piece := range piecesOf(t, travel(t, period), enc, Division{Seed: 3}, Training) {
			labels = append(labels, piece.Labels...)
		}
		slices.Sort(labels)
		return labels
	}
	before, after := travel(t, d).Periods()
	return labelsOf(before), labelsOf(after), d
}

// numbersIn returns the whole numbers from one up to another.
func numbersIn(from, to int) (numbers []float32) {
	for i := from; i < to; i++ {
		numbers = append(numbers, float32(i))
	}
	return numbers
}

func TestTheLatestRowsAreHeldOutHoweverTimeIsWritten(t *testing.T) {
	day := func(i int) time.Time { return time.Date(2023, 12, 1+i, 0, 0, 0, 0, time.UTC) }
	for name, written := range map[string]func(i int) string{
		"counts":           strconv.Itoa,
		"negative amounts": func(i int) string { return fmt.Sprint(float64(i-100) / 4) },
		"nanoseconds":      func(i int) string { return strconv.FormatInt(day(i).UnixNano(), 10) },
		"dates":            func(i int) string { return day(i).Format(time.DateOnly) },
		"day first":        func(i int) string { return day(i).Format("02/01/2006") },
		"zones":            func(i int) string { return day(i).In(time.FixedZone("", (i%3-1)*12*3600)).Format(time.RFC3339) },
		"numbered words":   func(i int) string { return fmt.Sprint("week ", i) },
		"hexadecimal":      func(i int) string { return fmt.Sprintf("%04x", 0x99a0+i*7) },
	} {
		t.Run(name, func(t *testing.T) {
			// Seven rows share each time, so the 200 rows that are asked for become 203.
			order := rand.New(rand.NewPCG(1, 2)).Perm(1001)
			row := func(i int) string { return fmt.Sprintf("%s,a,%d", written(order[i]/7), order[i]) }
			path := write(t, lines("t,x,y", len(order), row))
			early, late, _ := cutLabels(t, Options{}, 0.2, path)
			same(t, early, numbersIn(0, 798))
			same(t, late, numbersIn(798, 1001))
		})
	}
}

func TestACutThroughManyFilesAndBundles(t *testing.T) {
	type typed struct {
		T int64  `parquet:"t"`
		X string `parquet:"x"`
		Y int32  `parquet:"y"`
	}
	const files, each = 12, 5000
	for name, order := range map[string][]int{"sorted": nil, "shuffled": rand.New(rand.NewPCG(1, 2)).Perm(files * each)} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for file := range files {
				rows := make([]typed, each)
				for i := range rows {
					y := file*each + i
					if order != nil {
						y = order[y]
					}
					rows[i] = typed{int64(y / 10), "a", int32(y)}
				}
				content := asParquet(t, rows)
				if file%2 == 0 {
					content = lines("y,x,t", each, func(i int) string { return fmt.Sprintf("%d,a,%d", rows[i].Y, rows[i].T) })
				}
				writeAt(t, filepath.Join(dir, fmt.Sprintf("part-%02d", file)), content)
			}
			early, late, d := cutLabels(t, Options{Ignore: []string{"t"}, ShuffleBytes: 1 << 18}, 0.3, dir)
			same(t, slices.Concat(early, late), numbersIn(0, files*each))
			same(t, len(early)%10, 0)
			same(t, len(d.Cut.EarlyBundles.Members) > 1, true)
			if len(late) < 17_000 || len(late) > 19_000 {
				t.Fatalf("%d rows are held out, and 18000 were asked for", len(late))
			}
		})
	}
}

func TestACutByFolders(t *testing.T) {
	type typed struct {
		X string `parquet:"x"`
		Y int32  `parquet:"y"`
	}
	dir := t.TempDir()
	for day := range int32(4) {
		rows := []typed{{"a", 2 * day}, {"b", 2*day + 1}}
		writeAt(t, filepath.Join(dir, fmt.Sprint("t=", 8+day), "part.parquet"), asParquet(t, rows))
	}
	early, late, _ := cutLabels(t, Options{}, 0.2, dir)
	same(t, [][]float32{early, late}, [][]float32{numbersIn(0, 6), numbersIn(6, 8)})
}

func TestACutPassesOverBadRowsAndTrainsOnMissingTimes(t *testing.T) {
	path := write(t, "t,x,y\n9,a,\n1,a,0\n,a,1\n9,a\nNA,b,2\n2,b,3\n9,a,\n3,a,4\n")
	early, late, d := cutLabels(t, Options{MaxBadRows: 3}, 0.2, path)
	same(t, [][]float32{early, late}, [][]float32{numbersIn(0, 4), {4}})
	same(t, d.Cut.Summary(), "the rows whose t is 3 or later are held out; training takes the 2 rows with no t")
}

func TestACutKeepsEqualTimesTogetherAndLeavesRowsOnBothSides(t *testing.T) {
	for _, c := range []struct {
		rowsAt []int
		late   int
	}{
		{[]int{1, 99}, 99}, {[]int{99, 1}, 1}, {[]int{10, 75, 15}, 15}, {[]int{70, 29, 1}, 30}, {[]int{50_000, 1}, 1},
	} {
		var times []int
		for at, rows := range c.rowsAt {
			times = append(times, slices.Repeat([]int{at}, rows)...)
		}
		path := write(t, lines("t,x,y", len(times), func(i int) string { return fmt.Sprintf("%d,a,%d", times[i], i) }))
		_, late, _ := cutLabels(t, Options{}, 0.2, path)
		same(t, late, numbersIn(len(times)-c.late, len(times)))
	}
}

func TestTimesThatCannotBeOrderedAreRefused(t *testing.T) {
	for _, c := range []struct{ first, second, third, want string }{
		{"5", "5.0", "5", "has one value in all rows"},
		{"", "NA", "", "has no values"},
		{"1", "2", "soon", `holds "soon" in`},
		{"2024-01-01", "2024-01-02", "1704067200", "both dates and numbers"},
		{"01/02/2024", "02/03/2024", "03/01/2024", "set data.dates"},
	} {
		opts := Options{Label: "y", Time: "t", Ignore: []string{"t"}}
		d, enc := scanned(t, opts, write(t, fmt.Sprintf("t,x,y\n%s,a,0\n%s,b,1\n%s,a,1\n", c.first, c.second, c.third)))
		_, err := new(Scanner).CutByTime(t.Context(), d, enc, opts, 0.2)
		refused[*OptionError](t, err, c.want)
	}
	path := write(t, "t,x,y\n1,a,0\n2,b,1\n")
	refused[*OptionError](t, scanError(t, Options{Label: "y", Time: "y"}, path), "column y is the label")
	refused[*OptionError](t, scanError(t, Options{Label: "y", Time: "when"}, path), `there is no column "when"`)
}

func TestALikelyTime(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for want, row := range map[string]func(i int) string{
		"":  func(int) string { return fmt.Sprintf("%d,%d", r.IntN(50), r.IntN(50)) },
		"a": func(i int) string { return fmt.Sprintf("%d,%d", i/8, r.IntN(50)) },
		"b": func(i int) string { return fmt.Sprintf("%d,2024-01-%02d", i/8, 1+r.IntN(28)) },
	} {
		path := write(t, lines("a,b,y", 400, func(i int) string { return fmt.Sprint(row(i), ",", r.IntN(2)) }))
		_, enc := scanned(t, Options{Label: "y"}, path)
		same(t, enc.LikelyTime(), want)
	}
}
