package dataset

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/internal/closures"
	"github.com/muster/muster/internal/codec"
	"github.com/muster/muster/internal/storage/s3test"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// inUnits returns a scanner that takes any data for large, and cuts it finely.
func inUnits(unit int64) *Scanner {
	return &Scanner{sizes: sizes{small: 1, split: unit/4 + 1, unit: unit}}
}

func learnWith(ctx context.Context, t testing.TB, s *Scanner, opts Options, path string) (*Description, *feature.Encoding, error) {
	t.Helper()
	listed, err := List(t.Context(), []string{path})
	testkit.NoError(t, err)
	return s.Learn(ctx, listed, opts)
}

// wantSameInUnits compares a scan in units of some size with one of the whole data, and returns the former's description.
func wantSameInUnits(t testing.TB, unit int64, opts Options, path string) *Description {
	t.Helper()
	whole, enc, wantErr := Scan(t.Context(), []string{path}, opts)
	d, again, err := learnWith(t.Context(), t, inUnits(unit), opts, path)
	same(t, fmt.Sprint(err), fmt.Sprint(wantErr))
	if err != nil {
		return nil
	}
	same(t, []any{d.Rows, d.BadRows, fmt.Sprint(d.FirstBadRows)}, []any{whole.Rows, whole.BadRows, fmt.Sprint(whole.FirstBadRows)})
	for i, f := range d.Files {
		testkit.NoError(t, verifyContent(t.Context(), d.source(i), &f, d.Checked[f.Layout]))
	}
	same(t, again.Classes, enc.Classes)
	same(t, pieces(t, travel(t, d), enc), pieces(t, whole, enc))
	return d
}

// awkwardRow is a row of y, note and x, or a line that a scan must pass over or refuse.
func awkwardRow(i int) string {
	switch {
	case i%7 == 3:
		// Its lines look like rows to a reader that starts within it.
		return fmt.Sprintf("%d,\"a\n1,b,2\n0,c,3\nd\",%d", i%2, i%13)
	case i%31 == 5:
		return "\n,,\ny,note,x"
	case i > 150 && i%41 == 0:
		return "1,short"
	case i == 223:
		return "1,\"stray,4"
	case i == 333:
		return "1,n,word"
	}
	return fmt.Sprintf("%d,n%d,%d", i%2, i%5, i%13)
}

func TestUnitsFindWhatOneReadingDoes(t *testing.T) {
	awkward, anyBad := lines("y,note,x", 400, awkwardRow), Options{Label: "y", MaxBadRows: 1000}
	brands := lines("brand,y", 300, func(i int) string { return fmt.Sprintf("b%d,%d", i%3, i%2) })
	for name, c := range map[string]struct {
		content string
		opts    Options
		rows    int64
	}{
		"quotes and noise":  {awkward, anyBad, 382},
		"carriage returns":  {people(200).text(";", "\r\n"), Options{Label: "clicked"}, 200},
		"a row of totals":   {brands + "Total,1\n", anyBad, 300},
		"a brand of Total":  {strings.Replace(brands, "b1", "Total", 1) + "Total,1", anyBad, 301},
		"libsvm":            {lines("", 300, func(i int) string { return fmt.Sprintf("%d %d:1 9:0.5", i%2, i%7) }), Options{}, 300},
		"JSON Lines":        {lines("", 300, func(i int) string { return fmt.Sprintf(`{"y":%d,"x":%d}`, i%2, i%7) }), anyBad, 300},
		"TFRecord":          {tripsAsExamples(trips(100)), Options{Label: "tipped"}, 100},
		"Parquet":           {asParquet(t, trips(1000)), Options{Label: "tipped"}, 1000},
		"no bad row":        {awkward, Options{Label: "y"}, 0},
		"too many bad rows": {awkward, Options{Label: "y", MaxBadRows: 3}, 0},
		"invalid text":      {"y,x\n" + strings.Repeat("0,word1\n1,word2\n", 20_000) + "1,\xe9\n", anyBad, 0},
	} {
		t.Run(name, func(t *testing.T) {
			path := write(t, c.content)
			for _, parts := range []int{7, 40} {
				d := wantSameInUnits(t, int64(len(c.content)/parts), c.opts, path)
				if d == nil {
					same(t, c.rows, 0)
				} else if d.Rows != c.rows || len(d.Splits) < 6 {
					t.Errorf("it has %d rows in %d splits, want %d rows in many", d.Rows, len(d.Splits), c.rows)
				}
			}
		})
	}
}

func FuzzUnits(f *testing.F) {
	for _, seed := range []string{
		lines("y,note,x", 12, awkwardRow), "1\t\"a\t2\n0\tb\t3\n1\tc\"\t4\n0\td\t5\n", "1 3:0.5\n\n0 2:1\n#\n1 2:1",
	} {
		f.Add([]byte(seed), uint8(9))
	}
	path := filepath.Join(f.TempDir(), "data")
	f.Fuzz(func(t *testing.T, content []byte, unit uint8) {
		if len(content) < 2000 {
			wantSameInUnits(t, int64(unit)+4, Options{Label: "1", MaxBadRows: 1 << 30}, writeAt(t, path, string(content)))
		}
	})
}

func TestSplitsDescribeTheirLabelsAndItems(t *testing.T) {
	text := lines("y,tags", 2000, func(i int) string { return []string{"10,a|b|c", fmt.Sprint(20+i%2*4, ",a|b|c")}[i/1000] })
	d, _, err := learnWith(t.Context(), t, inUnits(4000), Options{Label: "y"}, write(t, text))
	testkit.NoError(t, err)
	first, last := d.Splits[0], d.Splits[len(d.Splits)-1]
	same(t, []any{first.Label, first.LabelVariance, first.Items}, []any{float32(10), float32(0), 2 * first.Rows})
	if last.Label < 21.9 || last.Label > 22.1 || last.LabelVariance < 3.9 || last.LabelVariance > 4 {
		t.Errorf("the last split is %+v, want the mean 22 and the variance 4", last)
	}
}

// stoppable returns a scanner that keeps its journal, and counts the units that it merges. It stops after some of them.
func stoppable(journal *Journal, units *int, stopAfter int, stop func()) *Scanner {
	s := inUnits(3000)
	s.Earlier = *journal
	s.Save = func(_ context.Context, j Journal) error {
		// A job stores only what has a shape.
		if _, err := closures.Shape(reflect.TypeOf(j)); err != nil {
			return err
		}
		data, err := codec.Encode(j)
		if err == nil {
			*journal, err = codec.Decode[Journal](data)
		}
		return err
	}
	s.Gather = func(ctx context.Context, setup *Setup, tasks []Task, merge func(int, Result) error) error {
		return gatherHere(ctx, setup, tasks, func(i int, r Result) error {
			if u := tasks[i].Unit; u == nil || u.After != nil {
				return merge(i, r)
			}
			if *units == stopAfter {
				stop()
				return ctx.Err()
			}
			*units++
			return merge(i, r)
		})
	}
	return s
}

func TestAStoppedScanGoesOnWhereItWas(t *testing.T) {
	dir, opts := t.TempDir(), Options{Label: "y", MaxBadRows: 1000}
	text := lines("y,note,x", 700, awkwardRow)
	writeAt(t, filepath.Join(dir, "a"), text)
	writeAt(t, filepath.Join(dir, "b"), gzipped(text))
	last := writeAt(t, filepath.Join(dir, "c"), text)
	scan := func(journal *Journal, stopAfter int) (d *Description, enc *feature.Encoding, units int) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		d, enc, err := learnWith(ctx, t, stoppable(journal, &units, stopAfter, stop), opts, dir)
		if !errors.Is(err, context.Canceled) {
			testkit.NoError(t, err)
		}
		return d, enc, units
	}
	want, wantEncoding, all := scan(&Journal{}, -1)
	if all < 12 {
		t.Fatalf("both readings have only %d units", all)
	}
	for stopAfter := range all {
		var journal Journal
		scan(&journal, stopAfter)
		d, enc, units := scan(&journal, -1)
		same(t, units, all-stopAfter)
		same(t, travel(t, d), travel(t, want))
		same(t, travel(t, enc), travel(t, wantEncoding))
	}

	var journal Journal
	scan(&journal, all-1)
	rewrite(t, last, text)
	_, _, units := scan(&journal, -1)
	same(t, units, all)
}

func TestASplitOnS3IsOneRangedRequest(t *testing.T) {
	text := lines(numberedHeader, 4000, numberedRow)
	_, prefix := mirrored(t, map[string]string{"data": text})
	var requests, sent atomic.Int64
	endpoint := s3test.Proxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		requests.Add(1)
		server.ServeHTTP(counting{w, &sent}, r)
	})
	d, enc, err := learnWith(t.Context(), t, inUnits(200_000), Options{Label: "y"}, prefix+"/data?endpoint="+endpoint)
	testkit.NoError(t, err)
	requests.Store(0)
	sent.Store(0)
	pieces(t, d, enc)
	if len(d.Splits) < 6 || requests.Load() != int64(len(d.Splits)) || sent.Load() > int64(len(text))*5/4 {
		t.Errorf("%d splits of %d bytes took %d requests and %d bytes", len(d.Splits), len(text), requests.Load(), sent.Load())
	}
}

func TestAFileWithANewStampIsCheckedOnce(t *testing.T) {
	text := lines(numberedHeader, 400, numberedRow)
	path := write(t, text)
	d, _, err := learnWith(t.Context(), t, inUnits(8000), Options{Label: "y"}, path)
	testkit.NoError(t, err)
	rewrite(t, path, text)
	stamp, err := stampOf(t.Context(), d.source(0))
	testkit.NoError(t, errors.Join(err, d.checkFiles(t.Context())))
	writeAt(t, path, "")
	testkit.NoError(t, d.verifyVersion(t.Context(), 0, stamp))
	refused[*DataError](t, d.checkFiles(t.Context()), path, "has changed")
}

func TestTouchedParquetIsToldFromChangedParquet(t *testing.T) {
	all, opts := trips(1000), Options{Label: "tipped"}
	path := write(t, asParquet(t, all))
	d, enc, err := learnWith(t.Context(), t, inUnits(20_000), opts, path)
	testkit.NoError(t, err)
	rewrite(t, path, asParquet(t, all))
	again, err := new(Scanner).Resume(t.Context(), Stored{d, enc, opts}, []string{path}, true)
	testkit.NoError(t, err)
	same(t, again.Splits, d.Splits)
	all[900].Fare, all[901].Fare = all[901].Fare, all[900].Fare
	rewrite(t, path, asParquet(t, all))
	_, err = new(Scanner).Resume(t.Context(), Stored{d, enc, opts}, []string{path}, true)
	refused[*DiffError](t, err, path, "other content")
}

func TestTheScanOfBillionsOfRowsCanBeStored(t *testing.T) {
	const count, rowsEach, rowBytes = 100_000, 44_000, 250
	layout := &source.Layout{Format: source.Delimited, Columns: []string{"y", "x", "day", "hour"}, FolderColumns: 2}
	files := make([]foundFile, count)
	random := rand.New(rand.NewPCG(1, 2))
	for i := range files {
		path := fmt.Sprintf("s3://company-data-lake/warehouse/ads/clicks/day=2024-01-%02d/hour=%02d/part-%05d-%018x%018x.c000.csv",
			i%28, i%24, i, random.Uint64(), random.Uint64())
		files[i].File = source.File{Path: path, Layout: layout, FolderValues: []string{"2024-01-01", "07"}}
		files[i].stamp = Stamp{Size: rowsEach * rowBytes, Modified: random.Int64()}
	}
	d := describeFiles(files)
	tasks := planUnits(d, files, sizes{})
	for _, task := range tasks {
		for _, r := range task.Unit.Ranges {
			cutter := splitCutter{fileRange: &r, start: source.Position{Offset: r.From}}
			for at := r.From; at < r.From+r.Weight; at += 100_000 {
				cutter.tally = splitTally{rows: 20_000 + random.Int64N(999), countedRows: 1, items: 9, sum: 7, squares: 9}
				cutter.mayCut(source.Position{Offset: at + random.Int64N(rowBytes)})
			}
			content := Content{Bytes: r.Weight, CRC32: random.Uint32(), Castagnoli: random.Uint32()}
			d.addRange(&r, &rangeResult{Stamp: r.File.Stamp, Content: content, Splits: cutter.finish(source.Position{Offset: r.Weight})})
		}
	}
	d.bundle(&feature.Encoding{Fields: slices.Repeat([]feature.Field{{Kind: feature.Categorical}}, 39)}, Options{})
	stored, err := Pack(d)
	testkit.NoError(t, err)
	t.Logf("%d units, %d splits, %d MiB", len(tasks), len(d.Splits), len(stored)>>20)
	// The validation and test data may be as large.
	if len(d.Splits) > mostSplits+count || len(stored) > codec.MaxValueBytes/3 {
		t.Errorf("%d splits take %d bytes", len(d.Splits), len(stored))
	}

	// Near the end of the scan, its progress is all that and a full sample.
	digest := &feature.Digest{Sample: slices.Repeat([]feature.DigestRow{{Text: make([]byte, 640)}}, 1<<15)}
	progress, err := Pack(merged{Found: d, Digest: digest})
	testkit.NoError(t, err)
	restored, err := Unpack[merged](progress)
	testkit.NoError(t, err)
	same(t, []int{len(restored.Found.Splits), len(restored.Digest.Sample)}, []int{len(d.Splits), 1 << 15})
}
