package train_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
)

func watched(t testing.TB, dir string, options train.WatchOptions) *train.Live {
	l := must(train.Watch(t.Context(), dir, options))(t)
	t.Cleanup(func() { l.Close() })
	return l
}

func textColumn(name string, cells ...string) train.Column {
	return train.Column{Name: name, Text: cells}
}

// textColumns turns a header and rows into columns.
func textColumns(cells [][]string) (columns []train.Column) {
	for i, name := range cells[0] {
		columns = append(columns, textColumn(name))
		for _, row := range cells[1:] {
			columns[i].Text = append(columns[i].Text, row[i])
		}
	}
	return columns
}

// printed writes an answer as muster predict and muster recommend do. Nine digits tell any two float32 scores apart.
func printed(answer train.Scores) [][]string {
	lines := [][]string{nil}
	for _, c := range answer.Columns {
		lines[0] = append(lines[0], c.Name)
		for row := range len(c.Text) + len(c.Ints) + len(c.Floats) {
			if row+1 == len(lines) {
				lines = append(lines, nil)
			}
			var cell string
			switch c.Kind {
			case train.Text:
				cell = c.Text[row]
			case train.Int:
				cell = strconv.FormatInt(c.Ints[row], 10)
			case train.Float32:
				cell = strconv.FormatFloat(c.Floats[row], 'g', -1, 32)
			default:
				cell = strconv.FormatFloat(c.Floats[row], 'g', 9, 64)
			}
			lines[row+1] = append(lines[row+1], cell)
		}
	}
	return lines
}

func wantLines(t testing.TB, what string, got, want [][]string) {
	t.Helper()
	wantLinesBy(t, what, got, want, func(a, b string) bool { return a == b })
}

// wantNearLines is for a request with shared columns, whose terms are added up in another order.
func wantNearLines(t testing.TB, what string, got, want [][]string) {
	t.Helper()
	// An estimate rounds at the scale of its target, however small it is itself.
	scale := 1.0
	for _, cell := range slices.Concat(want...) {
		if x, err := strconv.ParseFloat(cell, 64); err == nil {
			scale = max(scale, math.Abs(x))
		}
	}
	wantLinesBy(t, what, got, want, func(a, b string) bool {
		x, notX := strconv.ParseFloat(a, 64)
		y, notY := strconv.ParseFloat(b, 64)
		return a == b || notX == nil && notY == nil && math.Abs(x-y) <= 1e-6*scale
	})
}

func wantLinesBy(t testing.TB, what string, got, want [][]string, same func(a, b string) bool) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: got %d lines, want %d", what, len(got), len(want))
	}
	for i := range want {
		if !slices.EqualFunc(got[i], want[i], same) {
			t.Fatalf("%s: line %d is %q, want %q", what, i, got[i], want[i])
		}
	}
}

func scored(t testing.TB, l *train.Live, columns ...train.Column) [][]string {
	t.Helper()
	return printed(must(l.Score(t.Context(), columns))(t))
}

func wantRefused(t *testing.T, err error, text string) {
	t.Helper()
	if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), text) || len(err.Error()) > 400 {
		t.Errorf("got %v, want a short InvalidArgument with %q", err, text)
	}
}

// wantLiveAsPredict scores a table as it is, and then with each other column cut to the cell of one row.
func wantLiveAsPredict(t *testing.T, l *train.Live, p *train.Predictor, cells [][]string) {
	t.Helper()
	for _, sharedParity := range []int{-1, 0, 1} {
		columns, expanded := textColumns(cells), [][]string{cells[0]}
		for _, row := range cells[1:] {
			expanded = append(expanded, slices.Clone(row))
		}
		for i := range columns {
			if i%2 != sharedParity {
				continue
			}
			columns[i].Text = columns[i].Text[2:3]
			for _, row := range expanded[1:] {
				row[i] = columns[i].Text[0]
			}
		}
		var out bytes.Buffer
		in := train.Input{Paths: []string{writeCells(t, expanded)}, Options: train.DataOptions{Check: new(false)}}
		testkit.NoError(t, p.WriteCSV(t.Context(), &out, in))
		// Only a file has to keep a spreadsheet from taking a class for a formula.
		want := cellsOf(t, write(t, "out.csv", strings.ReplaceAll(out.String(), "'=", "=")))
		if sharedParity < 0 {
			wantLines(t, "no shared columns", scored(t, l, columns...), want)
		} else {
			wantNearLines(t, fmt.Sprint("shared columns ", sharedParity), scored(t, l, columns...), want)
		}
	}
}

func TestALiveModelScoresAsPredictDoes(t *testing.T) {
	t.Parallel()
	jobs := map[string]func(*testing.T) *trial{
		"regression": func(t *testing.T) *trial { return newTrial(t, table(t, "regression", 600, 1)) },
		"labels":     func(t *testing.T) *trial { return newLabelsTrial(t, orders(t, 600, 0.2, 1), threeLabels...) },
		"retrieval":  func(t *testing.T) *trial { return newRetrieval(t, likes(60)) },
		"mf":         func(t *testing.T) *trial { return shopTrial(t, "mf", false) },
	}
	for kind, classes := range map[string]int{"linear": 2, "fm": 3, "mlp": 3, "deepfm": 2} {
		jobs[kind] = func(t *testing.T) *trial {
			r := newTrial(t, everyKind(t, classes, 1))
			r.Config.Model.Type = kind
			if kind == "fm" {
				r.Config.Model.ShardAbove = 1
			}
			return r
		}
	}
	for name, newJob := range jobs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newJob(t)
			r.Config.Train.Epochs = 1
			r.run(t)
			l, cells := watched(t, r.Out, train.WatchOptions{}), cellsOf(t, r.Config.Data.Train[0])
			// There are more rows than a batch has.
			wantLiveAsPredict(t, l, r.predictor(t), append(cells, cells[1:200]...))
			if s := l.State(); s.Version != 1 || s.Loaded != 1 || s.Problem != "" || s.Ranks != (name == "mf" || name == "retrieval") {
				t.Errorf("the state is %+v", s)
			}
		})
	}
}

func TestALiveModelOpensWhatTheReleaseStored(t *testing.T) {
	t.Parallel()
	const release = "../integration/testdata/releases/v0.1"
	for _, job := range []string{"finished", "sweep", "finished/model"} {
		dir := filepath.Join(release, job)
		p := must(train.Load(t.Context(), dir))(t)
		defer p.Close()
		wantLiveAsPredict(t, watched(t, dir, train.WatchOptions{Version: 1}), p, cellsOf(t, filepath.Join(release, "test.csv")))
	}
}

type sale struct {
	User    int64     `parquet:"user_id"`
	Card    uint64    `parquet:"card_id"`
	Shop    float64   `parquet:"shop_id"`
	Price   float32   `parquet:"price"`
	Member  bool      `parquet:"member"`
	Seen    []int64   `parquet:"seen_ids,list"`
	Tags    []string  `parquet:"tags,list"`
	Picture []float32 `parquet:"picture,list"`
	At      time.Time `parquet:"at"`
	Y       int64     `parquet:"y"`
}

// sales returns the same rows as a Parquet file and as typed columns.
func sales(t *testing.T, rows int) (string, []train.Column) {
	columns := []train.Column{
		{Name: "user_id", Kind: train.Int}, {Name: "card_id", Kind: train.Uint}, {Name: "shop_id", Kind: train.Float64},
		{Name: "price", Kind: train.Float32}, {Name: "member", Kind: train.Bool}, {Name: "seen_ids", Kind: train.Int},
		{Name: "tags"}, {Name: "picture", Kind: train.Float32}, {Name: "at"},
	}
	user, card, shop, price, member := &columns[0], &columns[1], &columns[2], &columns[3], &columns[4]
	seen, tags, picture, at := &columns[5], &columns[6], &columns[7], &columns[8]
	random := rand.New(rand.NewPCG(4, 5))
	var all []sale
	for range rows {
		s := sale{
			User: 1<<60 + random.Int64N(20), Card: math.MaxUint64 - random.Uint64N(20), Shop: float64(1e6 + random.IntN(20)),
			Price: float32(random.IntN(300)) / 10, Member: random.IntN(2) == 0, Seen: []int64{random.Int64N(9), 7, -3}[:random.IntN(4)],
			Tags: []string{"a|b", " c", "d, e"}[random.IntN(4):], Picture: []float32{random.Float32(), 0.1, random.Float32()},
			At: time.Unix(1.7e9+random.Int64N(1e7), 0).UTC(), Y: random.Int64N(2),
		}
		if random.IntN(10) == 0 {
			s.Shop, s.Price, s.Picture[1] = math.NaN(), float32(math.NaN()), float32(math.NaN())
		}
		all = append(all, s)
		user.Ints, card.Uints, shop.Floats = append(user.Ints, s.User), append(card.Uints, s.Card), append(shop.Floats, s.Shop)
		price.Floats, member.Bools = append(price.Floats, float64(s.Price)), append(member.Bools, s.Member)
		seen.Ints, tags.Text = append(seen.Ints, s.Seen...), append(tags.Text, s.Tags...)
		at.Text = append(at.Text, s.At.Format(time.RFC3339))
		for _, x := range s.Picture {
			picture.Floats = append(picture.Floats, float64(x))
		}
		seen.Ends, tags.Ends = append(seen.Ends, len(seen.Ints)), append(tags.Ends, len(tags.Text))
		picture.Ends = append(picture.Ends, len(picture.Floats))
	}
	path := filepath.Join(t.TempDir(), "sales.parquet")
	testkit.NoError(t, parquet.WriteFile(path, all))
	return path, columns
}

func TestTypedColumnsScoreAsInParquetAndBadOnesAreNamed(t *testing.T) {
	t.Parallel()
	path, columns := sales(t, 700)
	r := newTrial(t, path)
	r.Config.Data.Label, r.Config.Data.Categorical, r.Config.Train.Epochs = "y", []string{"shop_id", "member"}, 1
	r.run(t)
	l := watched(t, r.Out, train.WatchOptions{})
	answer := must(l.Score(t.Context(), columns))(t)
	wantLines(t, "typed", printed(answer), predictions(t, r.predictor(t), path))
	if answer.Unseen != 0 || answer.Keys < 5*700 {
		t.Errorf("%d of the training data's %d ids are unseen", answer.Unseen, answer.Keys)
	}
	var inputs []string
	for _, c := range l.State().Inputs {
		inputs = append(inputs, fmt.Sprint(c.Name, " ", c.Kind == train.Float64, " ", c.Ends != nil))
	}
	testkit.WantText(t, "the inputs", strings.Join(inputs, ","),
		"user_id false false", "price true false", "tags false true", "picture true true", "at false false")

	row := []train.Column{
		textColumn("User ID", "1152921504606846977"), textColumn("card_id", "18446744073709551615"), textColumn("shop_id", "1000003.0"),
		textColumn("price", "0.1"), textColumn("member", "True"), textColumn("seen_ids", "[7, -3]"), textColumn("tags", ""),
		textColumn("picture", "0.5|0.1|0.25"), textColumn("at", "2023-12-01T10:00:00Z"),
	}
	with := func(i int, c train.Column) []train.Column {
		changed := slices.Clone(row)
		changed[i] = c
		changed[i].Name = row[i].Name
		return changed
	}
	want := scored(t, l, row...)
	for i, c := range map[int]train.Column{
		0: {Kind: train.Int, Ints: []int64{1<<60 + 1}},
		2: {Kind: train.Float32, Floats: []float64{1000003}},
		3: {Kind: train.Float32, Floats: []float64{float64(float32(0.1))}},
		4: {Kind: train.Int, Ints: []int64{1}},
		5: {Kind: train.Float64, Floats: []float64{7, -3}, Ends: []int{2}},
		6: {Ends: []int{0}},
	} {
		wantLines(t, "a typed "+row[i].Name, scored(t, l, with(i, c)...), want)
	}
	wantLines(t, "with the label", scored(t, l, append(row, textColumn("y", "what"))...), want)
	wantLines(t, "no rows", scored(t, l, with(0, train.Column{})...), want[:1])

	// The other columns have five ids, which count once.
	answer = must(l.Score(t.Context(), with(0, textColumn("", "1", "1152921504606846977", "2", ""))))(t)
	if answer.Keys != 5+3 || answer.Unseen != 2 {
		t.Errorf("%d of %d ids are unseen", answer.Unseen, answer.Keys)
	}

	// A column that a stream's model holds at one value is not read, and need not be sent.
	d := newDrifter(t, r.Out, t.TempDir())
	for i, f := range d.model.Encoding.Fields {
		if f.Name == "price" {
			d.model.Encoding.Fields[i].Held = new(25.0)
		}
	}
	d.chain(1)
	holding := watched(t, d.dir, train.WatchOptions{})
	wantLines(t, "held", scored(t, holding, columns...), predictions(t, d.reference(), path))
	wantLines(t, "held and absent", scored(t, holding, slices.Concat(row[:3], row[4:])...), scored(t, holding, row...))

	var fromJSON []train.Column
	for _, c := range slices.Concat(row[:5], row[8:]) {
		fromJSON = append(fromJSON, train.FromJSON(c, false))
	}
	// The training data always had a picture, so only a null can leave that out.
	nulls := []train.Column{train.FromJSON(textColumn("more", ""), true), train.FromJSON(textColumn("picture", ""), true)}
	wantLines(t, "JSON that leaves columns out", scored(t, l, slices.Concat(fromJSON, nulls)...),
		scored(t, l, slices.Concat(row[:5], row[8:], textColumns([][]string{{"seen_ids", "tags", "picture"}, {"", "", ""}}))...))

	longList := with(5, train.Column{Kind: train.Int, Ints: make([]int64, 5000), Ends: []int{5000}})
	longList[0].Text = slices.Repeat(row[0].Text, 300)
	if lines := scored(t, l, longList...); len(lines) != 301 || !slices.Equal(lines[1], lines[300]) {
		t.Errorf("rows that share a long list gave %d lines", len(lines))
	}
	longList[0].Text = make([]string, 10_000)
	pair := train.Column{Kind: train.Int, Ints: []int64{1, 2}, Ends: []int{2}}
	for text, bad := range map[string][]train.Column{
		"and the limit is 33554432":                              with(4, train.Column{Kind: train.Bool, Bools: make([]bool, 1<<22)}),
		`row 2: column price holds "cheapcheap`:                  with(3, textColumn("", "1", strings.Repeat("cheap", 999))),
		`row 1: column at holds "5", which is not a date`:        with(8, train.Column{Kind: train.Int, Ints: []int64{5}}),
		`row 1: column picture holds 2 numbers, not 3`:           with(7, pair),
		`row 3: column tags holds "a�", which is not valid`:      with(6, textColumn("", "", "", "a\xff")),
		"row 2: the list in column tags ends before it begins":   with(6, train.Column{Text: []string{"a"}, Ends: []int{4, 1}}),
		"column tags has 1 values, but its lists hold 2":         with(6, train.Column{Text: []string{"a"}, Ends: []int{2}}),
		"column price has values that are not of its kind":       with(3, train.Column{Floats: []float64{1}}),
		"column price has 2 cells and column y has 3":            append(with(3, textColumn("", "1", "2")), textColumn("y", "", "", "")),
		"the request has no column called user_id; the model":    row[1:],
		"the request has no column called user_id, card_id":      nil,
		"the request has no column called picture; the model":    fromJSON,
		"the request has no column called shop_id, price":        fromJSON[:2],
		"the request has no column called seen_ids, tags":        slices.Concat(row[:5], row[8:]),
		"the model has no column called colour; the model reads": slices.Concat(row, []train.Column{textColumn("colour", "red")}),
		`several columns are called "price"`:                     slices.Concat(row, row[3:4]),
		"counting a single cell once for each row":               longList,
	} {
		_, err := l.Score(t.Context(), bad)
		wantRefused(t, err, text)
	}
	// More spellings than the bindings that are kept must not confuse them.
	for i := range 50 {
		shuffled := slices.Clone(row)
		rand.New(rand.NewPCG(uint64(i%25), 0)).Shuffle(len(row), func(a, b int) { shuffled[a], shuffled[b] = shuffled[b], shuffled[a] })
		wantLines(t, "shuffled", scored(t, l, shuffled...), want)
	}
}

func TestALiveModelReadsSparseRowsImagesMapsAndUnnamedColumns(t *testing.T) {
	t.Parallel()
	fitted := func(t *testing.T, path string, change func(*train.Data)) (*train.Live, [][]string) {
		r := newTrial(t, path)
		r.Config.Train.Epochs = 1
		change(&r.Config.Data)
		r.run(t)
		return watched(t, r.Out, train.WatchOptions{}), predictions(t, r.predictor(t), path)
	}
	t.Run("libsvm", func(t *testing.T) {
		t.Parallel()
		path := documents(t, 600, 1)
		l, want := fitted(t, path, func(*train.Data) {})
		lines := textColumn(l.State().Inputs[0].Name)
		for line := range strings.Lines(testkit.ReadText(path)) {
			lines.Text = append(lines.Text, line[2:])
		}
		wantLines(t, "lines", scored(t, l, lines), want)
		byIndex := train.Column{Name: "7", Kind: train.Float64, Floats: []float64{0.5, math.NaN()}}
		wantLines(t, "by index", scored(t, l, train.Column{Name: "features", Text: []string{"1:1", "3:2"}, Ends: []int{2}}, byIndex),
			scored(t, l, textColumn("features", "1:1 3:2 7:0.5", "1:1 3:2")))
		for text, bad := range map[string]train.Column{
			`row 2: column features: "3" is not index:value`: textColumn("features", "1:1", "3"),
			`row 1: column 7 holds "x"`:                      textColumn("7", "x"),
			"no column called feature;":                      textColumn("feature", "1:1"),
			"bytes of entries": {
				Name: strings.Repeat("7", 1<<13), Kind: train.Float64,
				Floats: slices.Repeat([]float64{math.NaN()}, 1<<13), Ends: []int{1 << 13},
			},
		} {
			_, err := l.Score(t.Context(), []train.Column{bad})
			wantRefused(t, err, text)
		}
	})
	t.Run("libffm", func(t *testing.T) {
		t.Parallel()
		var text strings.Builder
		lines, last := textColumn("features"), train.Column{Name: "2:9", Kind: train.Float64}
		for i := range 300 {
			lines.Text, last.Floats = append(lines.Text, fmt.Sprintf("0:%d:1 1:%d:0.5", i%6, 10+i%7)), append(last.Floats, float64(1+i%4))
			fmt.Fprintf(&text, "%d %s 2:9:%d\n", i%2, lines.Text[i], 1+i%4)
		}
		l, want := fitted(t, write(t, "rows.ffm", text.String()), func(*train.Data) {})
		wantLines(t, "lines and a column by its field and index", scored(t, l, lines, last), want)
	})
	t.Run("images", func(t *testing.T) {
		t.Parallel()
		const count = 100
		images := binary.BigEndian.AppendUint32([]byte{0, 0, 8, 3}, count)
		images = append(images, 0, 0, 0, 2, 0, 0, 0, 2)
		labels := binary.BigEndian.AppendUint32([]byte{0, 0, 8, 1}, count)
		pixels := train.Column{Name: "pixels", Kind: train.Uint}
		for i := range 4 * count {
			images, pixels.Uints = append(images, byte(i*37)), append(pixels.Uints, uint64(byte(i*37)))
			if i%4 == 3 {
				labels, pixels.Ends = append(labels, byte(i%3)), append(pixels.Ends, i+1)
			}
		}
		path := write(t, "train-images-idx3-ubyte", string(images))
		testkit.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(path), "train-labels-idx1-ubyte"), labels, 0o666))
		l, want := fitted(t, path, func(*train.Data) {})
		wantLines(t, "pixels", scored(t, l, pixels), want)
	})
	t.Run("unnamed", func(t *testing.T) {
		t.Parallel()
		cells := [][]string{{"1", "2", "3", "4"}}
		for i := range 200 {
			weights := fmt.Sprintf("k%d:0.5|m%d:1.%d", i%5, i%7, i%9)
			cells = append(cells, []string{fmt.Sprint(i % 2), fmt.Sprint("s", i%6), fmt.Sprint(i%50, ".5"), weights})
		}
		l, want := fitted(t, writeCells(t, cells[1:]), func(d *train.Data) { d.Label = "1" })
		columns := textColumns(cells)
		wantLines(t, "by number", scored(t, l, columns[3], columns[1], columns[2]), want)
		_, err := l.Score(t.Context(), []train.Column{columns[3], columns[1], textColumn("x", "1")})
		wantRefused(t, err, "no column called 3")
		columns[1].Name, columns[2].Name, columns[3].Name = "shop", "price", "weights"
		wantLines(t, "by position", scored(t, l, columns[1:]...), want)
	})
}

func TestJSONRowsWhoseKeysNestTooMuchAreRefused(t *testing.T) {
	t.Parallel()
	row := `{"` + strings.Repeat("a.", 500) + `":{`
	for i := range 1000 {
		row += fmt.Sprintf(`"%d":1,`, i)
	}
	_, err := train.ColumnsOfJSON([][]byte{[]byte(row + `"last":1}}`)}, nil, 1<<22)
	wantRefused(t, err, "levels deep in all")
}

// wantLiveAsRecommend compares the top items for some users, with and without the first user's best one.
func wantLiveAsRecommend(t *testing.T, l *train.Live, p *train.Predictor, users [][]string) {
	t.Helper()
	r := must(p.Recommender(t.Context(), ""))(t)
	var out bytes.Buffer
	in := train.Input{Paths: []string{writeCells(t, users)}, Options: train.DataOptions{Check: new(false)}}
	testkit.NoError(t, r.WriteCSV(t.Context(), &out, in, 5))
	want := cellsOf(t, write(t, "top.csv", out.String()))
	wantLines(t, "the top items", printed(must(l.Recommend(t.Context(), textColumns(users), 5, nil))(t)), want)
	rest := printed(must(l.Recommend(t.Context(), textColumns(users), 4, []string{want[1][2], "no such item"}))(t))
	if rest[1][2] != want[2][2] || rest[4][2] != want[5][2] {
		t.Errorf("without the best item the list is %v, and with it %v", rest[1:5], want[1:6])
	}
}

func TestALiveModelRecommendsAsRecommendDoes(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"fm", "deepfm", "retrieval"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			r, users := shopTrial(t, kind, false), [][]string{{"user", "device"}, {"u3", "d1"}, {"u5", "d0"}, {"new", "d1"}}
			if kind == "retrieval" {
				r, users = newRetrieval(t, likes(60)), [][]string{{"user"}, {"u3"}, {"u5"}, {"new"}}
			}
			r.Config.Train.Epochs = 1
			r.run(t)
			l := watched(t, r.Out, train.WatchOptions{})
			wantLiveAsRecommend(t, l, r.predictor(t), users)
			columns := append(textColumns(users), textColumn("item", "ignored"))
			if answer := must(l.Recommend(t.Context(), columns, math.MaxInt, nil))(t); answer.Unseen != 1 {
				t.Errorf("%d of %d ids are unseen", answer.Unseen, answer.Keys)
			}
			_, err := l.Recommend(t.Context(), columns, 0, nil)
			wantRefused(t, err, "top must be at least 1")
			_, err = l.Recommend(t.Context(), columns[1:], 1, nil)
			wantRefused(t, err, "no column called user")
		})
	}
}
