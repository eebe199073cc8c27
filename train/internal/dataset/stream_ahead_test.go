package dataset

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/feature"
)

// streamRecord is all that a stream has yielded.
type streamRecord struct {
	Batches []Batch
	Err     string
	BadRows int64
	Survey  *feature.Survey
}

// recordStream also counts the batches whose last rows were decoded ahead.
func recordStream(t *testing.T, paths []string, opts Options, enc *feature.Encoding, want StreamOptions) (r streamRecord, ahead int) {
	t.Helper()
	stream := testkit.Must(OpenStream(t.Context(), paths, opts, enc, want))
	defer stream.Close()
	for {
		var batch Batch
		if err := stream.Fill(t.Context(), &batch, 100); err != nil {
			r.Err, r.BadRows, r.Survey = err.Error(), stream.BadRows(), stream.Survey()
			return r, ahead
		}
		r.Batches = append(r.Batches, batch)
		if stream.ahead != nil && stream.ahead.row < stream.ahead.rows {
			ahead++
		}
	}
}

const aheadHeader = "name,x,note,y"

// aheadRows returns lines that fill several blocks.
func aheadRows(note string) (rows []string) {
	for i := range 4000 {
		rows = append(rows, fmt.Sprintf("n%d,%d,%s,%d", i%97, i%1000, strings.ReplaceAll(note, "…", strings.Repeat("z", 60+i%50)), i%2))
	}
	return rows
}

func aheadText(rows []string) string { return aheadHeader + "\n" + strings.Join(rows, "\n") + "\n" }

func TestReadingAheadChangesNoRowAndNoError(t *testing.T) {
	plain := aheadRows("…")
	_, enc := scanned(t, Options{Label: "y"}, write(t, aheadText(plain)))
	random := rand.New(rand.NewPCG(1, 2))
	// The first rows stay as they are, as they show the layout.
	with := func(rows []string, times int, line string) string {
		rows = slices.Clone(rows)
		for range times {
			rows = slices.Insert(rows, 1500+random.IntN(len(rows)-1500), line)
		}
		return aheadText(rows)
	}
	tabbed := strings.NewReplacer(",", "\t").Replace
	packed := gzipped(aheadText(plain))
	files := map[string][]string{
		"plain":                 {aheadText(plain)},
		"no last line end":      {strings.TrimSuffix(aheadText(plain), "\n")},
		"Windows":               {strings.ReplaceAll(aheadText(plain), "\n", "\r\n")},
		"old Mac":               {strings.ReplaceAll(aheadText(plain), "\n", "\r")},
		"quoted lines":          {aheadText(aheadRows("\"a\n…\nb\""))},
		"quoted lines and inch": {with(aheadRows("\"a\n…\nb\""), 9, `n1,1,5" disk,1`)},
		"blank lines":           {with(plain, 300, "")},
		"only delimiters":       {with(plain, 30, ",,,")},
		"headers":               {with(plain, 30, aheadHeader)},
		"bad cell":              {with(plain, 3, "n1,oops,a,1")},
		"short row":             {with(plain, 1, "n1,1")},
		"open quote":            {with(plain, 1, `n1,1,"a,1`)},
		"two open quotes":       {with(plain, 2, `n1,1,"a,1`)},
		"open quotes in TSV":    {tabbed(with(plain, 3, `n1,1,"a,1`))},
		"long line":             {with(plain, 1, "n1,1,"+strings.Repeat("long", 100_000)+",1")},
		"totals":                {aheadText(plain) + "Total,1,a,1\n"},
		"ordinary totals":       {with(plain, 1, "Total,1,a,1") + "Total,1,a,1\n"},
		"several files":         {aheadText(plain[:7]), packed, aheadHeader + "\n", with(plain, 1, "n1,oops,a,1")},
		"JSON lines": {lines("", 9000, func(i int) string {
			return fmt.Sprintf(`{"name": "n%d", "x": %d, "note": "a", "y": %d}`, i%97, i, i%2)
		})},
	}
	for name, texts := range files {
		t.Run(name, func(t *testing.T) {
			var paths []string
			for _, text := range texts {
				paths = append(paths, write(t, text))
			}
			for _, labels := range []bool{false, true} {
				opts, want := Options{MaxBadRows: 2}, StreamOptions{Labels: labels, Text: []string{"name", "x"}, Amounts: labels}
				inTurn, _ := recordStream(t, paths, opts, enc, want)
				want.ReadAhead = true
				got, ahead := recordStream(t, paths, opts, enc, want)
				same(t, got.Err, inTurn.Err)
				same(t, got, inTurn)
				if ahead == 0 {
					t.Error("no rows were decoded ahead")
				}
			}
		})
	}
}

func TestReadingAheadReportsAFileThatIsCutShort(t *testing.T) {
	_, enc := scanned(t, Options{Label: "y"}, write(t, aheadText(aheadRows("…"))))
	packed := gzipped(aheadText(slices.Repeat(aheadRows("…"), 8)))
	got, _ := recordStream(t, []string{write(t, packed[:len(packed)-100])}, Options{}, enc, StreamOptions{ReadAhead: true})
	if !strings.Contains(got.Err, "the gzip data is damaged or cut short") {
		t.Errorf("got %s", got.Err)
	}
}

func TestReadingAheadGivesTheRowsThatHaveComeAndEndsWithoutMore(t *testing.T) {
	rows := slices.Repeat(aheadRows("…"), 4)
	_, enc := scanned(t, Options{Label: "y"}, write(t, aheadText(rows)))
	in, feed := io.Pipe()
	defer feed.Close()
	go func() { _, _ = io.WriteString(feed, aheadText(rows)) }()
	ctx, release, err := storage.WithStdin(t.Context(), in)
	testkit.NoError(t, err)
	defer func() { testkit.NoError(t, release()) }()
	stream := testkit.Must(OpenStream(ctx, []string{storage.Stdin}, Options{}, enc, StreamOptions{ReadAhead: true}))
	same(t, testkit.Must(stream.Next(ctx, len(rows))).Rows.Len(), len(rows))
	testkit.NoError(t, stream.Close())
}
