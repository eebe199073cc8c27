package dataset

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/feature"
)

// keysOf returns each row's keys in the field of a name.
func keysOf(enc *feature.Encoding, rows *feature.Rows, name string) [][]uint64 {
	field := slices.IndexFunc(enc.Fields, func(f feature.Field) bool { return f.Name == name })
	keys := make([][]uint64, rows.Len())
	for row := range keys {
		for at := rows.Offsets[row]; at < rows.Offsets[row+1]; at++ {
			if int(rows.Fields[at]) == field {
				keys[row] = append(keys[row], rows.Keys[at])
			}
		}
	}
	return keys
}

// piecesOf returns the pieces of a part, in all bundles.
func piecesOf(t *testing.T, d *Description, enc *feature.Encoding, division Division, part Part) (all []*feature.Rows) {
	t.Helper()
	reader, err := Open(d, enc)
	testkit.NoError(t, err)
	defer reader.Close()
	for _, plan := range d.Plans(division) {
		for i := range plan.Pieces(part) {
			rows, err := reader.Piece(t.Context(), plan, part, i)
			testkit.NoError(t, err)
			same(t, rows.Len(), plan.PieceRows(part, i))
			all = append(all, rows)
		}
	}
	return all
}

const catalogSize = 40

// historyOf returns the items before a row's own, which is the row's number modulo catalogSize. Most histories have one.
func historyOf(row int) []int {
	if row%50 == 7 {
		return []int{(row + 9) % catalogSize, 3, (row + 1) % catalogSize, 3}
	}
	return []int{(row + 1) % catalogSize}
}

func checkHistories(t *testing.T, path string) {
	t.Helper()
	_, enc := scanned(t, Options{Label: "y", Shares: []string{"history=item"}}, path)
	same(t, enc.Summary()[1:], []string{"categorical: item", "list (shares the values of item): history"})
	rows := streamed(t, enc, true, path)
	items := slices.Concat(keysOf(enc, rows, "item")[:catalogSize]...)
	same(t, len(slices.Compact(slices.Sorted(slices.Values(items)))), catalogSize)
	for row, keys := range keysOf(enc, rows, "history") {
		var want []uint64
		for _, item := range historyOf(row) {
			want = append(want, items[item])
		}
		same(t, keys, want)
	}
}

func TestSharedValuesHaveOneKeyHoweverEachColumnWritesThem(t *testing.T) {
	for _, c := range []struct{ name, item, inHistory, separator string }{
		{"whole numbers", "%d", "%d", "|"},
		{"commas", "%d", "%d", ","},
		{"spaces", "%d", "%d", " "},
		{"padded items", "%03d", "%d", "|"},
		{"padded histories", "%d", "%03d", ";"},
		{"items as floats", "%d.0", "%d", "|"},
		{"histories as floats", "%d", "%d.0", "|"},
		{"letter case", "SKU-%d", "sku-%d", " "},
		{"UUIDs", "%08X-ABCD-4000-8000-00000000000A", "%08xabcd4000800000000000000a", ","},
		{"titles", "Film %d, The", "Film %d, The", "|"},
	} {
		t.Run(c.name, func(t *testing.T) {
			checkHistories(t, write(t, lines("item\thistory\ty", 400, func(row int) string {
				var history []string
				for _, item := range historyOf(row) {
					history = append(history, fmt.Sprintf(c.inHistory, item))
				}
				return fmt.Sprintf(c.item+"\t%s\t%d", row%catalogSize, strings.Join(history, c.separator), row%7%2)
			})))
		})
	}
	t.Run("Parquet", func(t *testing.T) {
		type typed struct {
			Item    string    `parquet:"item"`
			History []float64 `parquet:"history,list"`
			Y       int32     `parquet:"y"`
		}
		rows := make([]typed, 400)
		for row := range rows {
			rows[row] = typed{Item: fmt.Sprintf("%07d", row%catalogSize), Y: int32(row % 7 % 2)}
			for _, item := range historyOf(row) {
				rows[row].History = append(rows[row].History, float64(item))
			}
		}
		checkHistories(t, write(t, asParquet(t, rows)))
	})
}

func TestSharingColumnsKeepTheirOwnMissingKeys(t *testing.T) {
	path := write(t, "item,last,history,y\nsaucepan,saucepan,saucepan,1\n,,[],0\nladle,kettle,ladle|kettle,1\nNA,NA,,0\n")
	_, enc := scanned(t, Options{Label: "y", Shares: []string{"history=last", "2 = item"}}, path)
	rows := streamed(t, enc, true, path)
	item, last, history := keysOf(enc, rows, "item"), keysOf(enc, rows, "last"), keysOf(enc, rows, "history")
	same(t, [][]uint64{last[0], history[0]}, [][]uint64{item[0], item[0]})
	same(t, history[2], []uint64{item[2][0], last[2][0]})
	same(t, [][]uint64{item[3], last[3], history[3]}, [][]uint64{item[1], last[1], history[1]})
	same(t, len(slices.Compact(slices.Sorted(slices.Values(slices.Concat(item[1], last[1], history[1]))))), 3)
}

func TestImpossibleIDsAreRefused(t *testing.T) {
	path := write(t, "a,b,c,y\n1,2,3,0\n4,5,6,1\n")
	for _, c := range []struct {
		opts Options
		want string
	}{
		{Options{Shares: []string{"a"}}, "not a pair of columns"},
		{Options{Shares: []string{"a="}}, "not a pair of columns"},
		{Options{Shares: []string{"a=d"}}, `there is no column "d"`},
		{Options{Shares: []string{"a=a"}}, "a=a is a loop"},
		{Options{Shares: []string{"a=b", "b=c", "c=b"}}, "b=c=b is a loop"},
		{Options{Shares: []string{"a=b", "a=c"}}, "both b and c"},
		{Options{Shares: []string{"a=y"}}, "column y is the label"},
		{Options{Shares: []string{"a=b"}, Ignore: []string{"b"}}, "column b is also named by data.ignore"},
		{Options{Shares: []string{"a=b"}, Numeric: []string{"a"}}, "column a is also named by data.numeric"},
		{Options{User: "y"}, "column y is the label"},
		{Options{User: "a", Item: "1"}, "column a is also named by data.user"},
		{Options{Item: "a", Lists: []string{"a"}}, "a row has one item"},
	} {
		c.opts.Label = "y"
		refused[*OptionError](t, scanError(t, c.opts, path), c.want)
	}
}

func TestASavedModelMustAgreeWithStatedIDs(t *testing.T) {
	paths := []string{write(t, "a,b,c,y\n1,2,3,0\n4,5,6,1\n")}
	stated := Options{Label: "y", User: "a", Item: "b", Shares: []string{"c=b"}}
	_, enc := scanned(t, stated, paths...)
	testkit.NoError(t, new(Scanner).Agree(t.Context(), paths, stated, enc))
	refused[*OptionError](t, new(Scanner).Agree(t.Context(), paths, Options{User: "b"}, enc), "does not have column b as its user")
	err := new(Scanner).Agree(t.Context(), paths, Options{Shares: []string{"c=a"}}, enc)
	refused[*OptionError](t, err, "does not share the values of a")
}

func TestAListKeepsItsOrderThroughBundles(t *testing.T) {
	type typed struct {
		Item    int32   `parquet:"item"`
		History []int32 `parquet:"history,list"`
		Y       int32   `parquet:"y"`
	}
	const rows = 2000
	historyOf := func(item int32) []int32 { return []int32{(item + 9) % catalogSize, 3, item, 3} }
	text := func(header, format string) string {
		return lines(header, rows, func(row int) string {
			item := int32(row % catalogSize)
			h := historyOf(item)
			return fmt.Sprintf(format, item, h[0], h[1], h[2], h[3], row%7%2)
		})
	}
	var table []typed
	for row := range int32(rows) {
		table = append(table, typed{row % catalogSize, historyOf(row % catalogSize), row % 7 % 2})
	}
	dir := t.TempDir()
	first := writeAt(t, filepath.Join(dir, "bars.csv"), text("item,history,y", "%d,%d|%d|%d|%d,%d"))
	writeAt(t, filepath.Join(dir, "pandas.csv"), text("item,history,y", `%d,"[%d, %d, %d, %d]",%d`))
	writeAt(t, filepath.Join(dir, "lines.jsonl"), text("", `{"item":%d,"history":[%d,%d,%d,%d],"y":%d}`))
	writeAt(t, filepath.Join(dir, "typed.parquet"), asParquet(t, table))
	d, enc := scanned(t, Options{Label: "y", Shares: []string{"history=item"}, ShuffleBytes: 1 << 18}, dir)
	same(t, len(d.bundles().Members) > 1, true)
	items := slices.Concat(keysOf(enc, streamed(t, enc, true, first), "item")[:catalogSize]...)
	seen := 0
	for _, piece := range piecesOf(t, d, enc, Division{Seed: 7}, Training) {
		var batch feature.Rows
		batch.TakeRange(piece, 0, piece.Len())
		own := keysOf(enc, &batch, "item")
		for row, keys := range keysOf(enc, &batch, "history") {
			h := historyOf(int32(slices.Index(items, own[row][0])))
			same(t, keys, []uint64{items[h[0]], items[h[1]], items[h[2]], items[h[3]]})
			seen++
		}
	}
	same(t, seen, 4*rows)
}

func pairOf(enc *feature.Encoding) string {
	var names []string
	for _, field := range enc.PairFields() {
		names = append(names, enc.Fields[field].Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestAColumnIsNotPairedWithOneThatItDetermines(t *testing.T) {
	for _, c := range []struct {
		name, want         string
		opts               Options
		rows, users, items int
		title              func(item int, r *rand.Rand) string
	}{
		{name: "one title for each item", want: "item user"},
		{name: "two items with one title", want: "item user", title: func(item int, _ *rand.Rand) string {
			return fmt.Sprint("t", item/2)
		}},
		{name: "titles that are sometimes missing", want: "item user", title: func(item int, r *rand.Rand) string {
			return []string{"", fmt.Sprint("t", item), fmt.Sprint("t", item)}[r.IntN(3)]
		}},
		{name: "titles that were corrected", want: "title user", title: func(item int, r *rand.Rand) string {
			return fmt.Sprint("t", item, "-", r.IntN(40)/39)
		}},
		{name: "items that seldom repeat", want: "item user", rows: 45, users: 5, items: 500},
		{name: "items that never repeat", want: "item user", rows: 45, users: 5, items: 1 << 40},
		{name: "a stated item", want: "title user", opts: Options{Item: "title"}},
		{name: "a stated user", want: "item user", opts: Options{User: "user"}},
		{name: "both stated", want: "item title", opts: Options{User: "title", Item: "item"}},
		{name: "nothing else", want: "", opts: Options{Ignore: []string{"user"}}},
		{name: "unrelated columns", want: "item title", title: func(_ int, r *rand.Rand) string { return fmt.Sprint("t", r.IntN(100)) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.rows == 0 {
				c.rows, c.users, c.items = 3000, 30, 200
			}
			if c.title == nil {
				c.title = func(item int, _ *rand.Rand) string { return fmt.Sprint("t", item) }
			}
			r := rand.New(rand.NewPCG(3, 4))
			c.opts.Label = "y"
			_, enc := scanned(t, c.opts, write(t, lines("user,item,title,y", c.rows, func(int) string {
				item := r.IntN(c.items)
				return fmt.Sprintf("u%d,i%d,%s,%d", r.IntN(c.users), item, c.title(item, r), r.IntN(2))
			})))
			same(t, pairOf(enc), c.want)
		})
	}
}

func TestTheColumnsOfAnItem(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	_, enc := scanned(t, Options{Label: "y", User: "user", Item: "item"}, write(t, lines("user,age,item,price,tags,sale,rare,y", 4000,
		func(int) string {
			user, item := r.IntN(100), r.IntN(300)
			sale := strings.Repeat("yes", item%10/9)
			return fmt.Sprintf("%d,%d,%d,%d.5,g%d|h%d,%s,%s,%d",
				user, 18+user%50, item, item%70, item%5, item%3, sale, strconv.FormatBool(r.IntN(100) == 0), r.IntN(2))
		})))
	var ofItem []string
	for _, c := range enc.Columns {
		if c.OfItem {
			ofItem = append(ofItem, c.Name)
		}
	}
	same(t, ofItem, []string{"price", "tags", "sale"})
	user, item := enc.Fields[enc.UserField()], enc.Fields[enc.ItemField()]
	same(t, []string{user.Name, item.Name}, []string{"user", "item"})
	same(t, []feature.Kind{user.Kind, item.Kind}, []feature.Kind{feature.Categorical, feature.Categorical})
}
