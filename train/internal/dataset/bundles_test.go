package dataset

import (
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/feature"
)

// clickEncoding has the 13 numbers and 26 categories of a click log.
func clickEncoding() *feature.Encoding {
	numbers := slices.Repeat([]feature.Field{{Kind: feature.Numeric}}, 13)
	return &feature.Encoding{Fields: append(numbers, slices.Repeat([]feature.Field{{Kind: feature.Categorical}}, 26)...)}
}

// dealt describes data that does not exist. split gives the rows of each split, and the share of them that are positive.
func dealt(splits int, opts Options, split func(i int) (rows int64, positive float64)) *Description {
	d := &Description{}
	for i := range splits {
		rows, positive := split(i)
		d.Splits = append(d.Splits, Split{File: i, Rows: rows, Label: float32(positive), LabelVariance: float32(positive * (1 - positive))})
		d.Rows += rows
	}
	d.bundle(clickEncoding(), opts)
	return d
}

// decodedShare returns how many times over the data is decoded if each of some bundles is opened once.
func decodedShare(d *Description, plans []Plan, part Part) float64 {
	var rows int64
	for _, plan := range plans {
		for _, m := range d.bundles().Members[plan.Bundle] {
			if plan.Rows(part) > 0 {
				rows += d.Splits[m.Split].Rows
			}
		}
	}
	return float64(rows) / float64(d.Rows)
}

func TestBundlesHoldEveryRowOnce(t *testing.T) {
	testkit.SeedProperties(testkit.Size(200, 50))
	rapid.Check(t, func(t *rapid.T) {
		opts := Options{ShuffleBytes: 1 << rapid.IntRange(16, 32).Draw(t, "allowed")}
		d := dealt(rapid.IntRange(1, 200).Draw(t, "splits"), opts, func(int) (int64, float64) {
			return rapid.Int64Range(1, 200_000).Draw(t, "rows"), rapid.SampledFrom([]float64{0, 0, 0, 0.02, 1}).Draw(t, "positive")
		})
		next := make([]int64, len(d.Splits))
		for _, m := range slices.Concat(d.bundles().Members...) {
			if m.From != next[m.Split] || m.To <= m.From {
				t.Fatalf("row %d of split %d is followed by %+v", next[m.Split]-1, m.Split, m)
			}
			next[m.Split] = m.To
		}
		for i, s := range d.Splits {
			if next[i] != s.Rows {
				t.Fatalf("%d of the %d rows of split %d were dealt", next[i], s.Rows, i)
			}
		}
		share := rapid.Float64Range(0, 0.9).Draw(t, "share")
		var sum Plan
		for _, plan := range d.Plans(Division{Seed: rapid.Uint64().Draw(t, "seed"), HoldOut: share}) {
			if plan.Held < 0 || plan.Held > plan.Total {
				t.Fatalf("%d of %d rows are held out", plan.Held, plan.Total)
			}
			sum.Total += plan.Total
			sum.Held += plan.Held
		}
		if sum.Total != d.Rows || math.Abs(float64(sum.Held)-share*float64(d.Rows)) > 1 {
			t.Fatalf("%d of %d rows were planned, and %d held out for the share %v", sum.Total, d.Rows, sum.Held, share)
		}
	})
}

// The data has the size of Criteo's terabyte log. With -v the test prints the plan's figures.
func TestThePlanOfBillionsOfRowsStaysSmallAndMixed(t *testing.T) {
	const files = 100_000
	random := rand.New(rand.NewPCG(1, 2))
	d := dealt(files, Options{}, func(int) (int64, float64) { return 22_000 + random.Int64N(44_001), 0.03 + 0.001*random.NormFloat64() })
	plans := d.Plans(Division{Seed: 1, HoldOut: 10 / math.Sqrt(float64(d.Rows))})
	format := rowFormatOf(clickEncoding())
	bytesOf := func(rows int64) int64 { return format.estimate(Split{}, rows) }
	var pieces, heldRuns int
	var largestPiece, largestBundle int64
	heldIn := map[int]bool{}
	for _, plan := range plans {
		pieces += plan.Pieces(Training)
		largestPiece = max(largestPiece, bytesOf(int64(plan.PieceRows(Training, 0))))
		largestBundle = max(largestBundle, bytesOf(plan.Total))
		for i := range plan.Pieces(HeldOut) {
			heldRuns += len(plan.runs(HeldOut, i))
			for _, m := range d.Bundles.Members[plan.Bundle] {
				heldIn[m.Split*24/files] = true
			}
		}
	}
	decoded := decodedShare(d, plans, Training) + decodedShare(d, plans, HeldOut)
	open := int64(d.Bundles.Interleave) * largestBundle
	t.Logf("%d rows: %d bundles of up to %d bytes, %d open; %d pieces of up to %d bytes; %d held-out runs; decoded %.4f times",
		d.Rows, len(plans), largestBundle, d.Bundles.Interleave, pieces, largestPiece, heldRuns, decoded)
	if d.Rows < 4.39e9 || largestPiece > 2<<20 || open > defaultShuffleBytes || decoded > 1.01 {
		t.Errorf("a piece takes %d bytes, the open bundles %d, and the data is decoded %v times", largestPiece, open, decoded)
	}
	if heldRuns < 10_000 || len(heldIn) != 24 {
		t.Errorf("the held-out rows are %d runs, from %d of the log's 24 days", heldRuns, len(heldIn))
	}
	for together := range slices.Chunk(Scattered(len(plans), 1), d.Bundles.Interleave) {
		quarters := map[int]bool{}
		for _, bundle := range together {
			for _, m := range d.Bundles.Members[bundle] {
				quarters[m.Split*4/files] = true
			}
		}
		if len(together) == d.Bundles.Interleave && len(quarters) < 4 {
			t.Fatalf("the bundles %v are read together, and lack a quarter of the data", together)
		}
	}
}

func TestEveryBundleOfDataSortedByLabelHasItsShareOfPositives(t *testing.T) {
	for _, c := range []struct {
		splits   int
		positive float64
	}{{16, 0.27}, {16, 0.03}, {64, 0.5}, {100, 0.8}, {1000, 0.03}, {1000, 0.0001}} {
		d := dealt(c.splits, Options{}, func(i int) (int64, float64) {
			return 125_000, min(max(float64(i+1)-float64(c.splits)*(1-c.positive), 0), 1)
		})
		plans := d.Plans(Division{})
		if decoded := decodedShare(d, plans, Training); len(plans) < 4 || decoded > 1.25 {
			t.Errorf("%+v: %d bundles decode the data %v times", c, len(plans), decoded)
		}
		for _, members := range d.bundles().Members {
			var positives float64
			for _, m := range members {
				positives += float64(m.rows()) * float64(d.Splits[m.Split].Label)
			}
			if got := positives / float64(rowsOf(members)); got < 0.6*c.positive || got > 1.6*c.positive {
				t.Errorf("%+v: a bundle has the share %v", c, got)
			}
		}
	}
}

func TestPartsOfShuffledDataAreABundleEach(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	d := dealt(16, Options{}, func(int) (int64, float64) { return 125_000, 0.27 + 0.0013*random.NormFloat64() })
	same(t, []int{len(d.Bundles.Members), d.Bundles.Interleave}, []int{16, 16})
}

func TestBundlesGiveEveryRowAndOnlyAFewStayOpen(t *testing.T) {
	const files, each = 120, 300
	dir := t.TempDir()
	for file := range files {
		writeAt(t, filepath.Join(dir, fmt.Sprintf("%03d.csv", file)), lines("y,w,x,tags", each, func(i int) string {
			row := file*each + i
			text := fmt.Sprintf("%d,%d,%d.5,%s", row, 1+row%3, row%17, []string{"a|b", "c", "", "a|b|c"}[row%4])
			if i%100 == 7 {
				return "1,2\n" + text
			}
			return text
		}))
	}
	opts := Options{Label: "y", Weight: "w", MaxBadRows: 1000, ShuffleBytes: 256 << 10}
	d, enc := scanned(t, opts, dir)
	plans := d.Plans(Division{Seed: 3, HoldOut: 0.1})
	if len(plans) < 10 {
		t.Fatalf("there are %d bundles", len(plans))
	}
	stream, err := OpenStream(t.Context(), []string{dir}, opts, enc, StreamOptions{Labels: true})
	testkit.NoError(t, err)
	defer stream.Close()
	inOrder, err := stream.Next(t.Context(), files*each)
	testkit.NoError(t, err)

	for name, interleave := range map[string]int{"in memory": 2, "in files": 1 << 20} {
		reader, err := Open(d, enc)
		testkit.NoError(t, err)
		reader.Expect(interleave, 1)
		seen := map[float32]bool{}
		var got, want feature.Rows
		for _, plan := range plans {
			for _, part := range []Part{HeldOut, Training} {
				for i := range plan.Pieces(part) {
					rows, err := reader.Piece(t.Context(), plan, part, i)
					testkit.NoError(t, err)
					for row, label := range rows.Labels {
						got.TakeRange(rows, row, row+1)
						want.TakeRange(inOrder.Rows, int(label), int(label)+1)
						same(t, got, want)
						same(t, seen[label], false)
						seen[label] = true
					}
				}
			}
			if plan.Bundle%2 == 0 {
				reader.Finish(plan.Bundle)
			}
			if open := len(reader.open.entries); open > interleave+spareBundles {
				t.Fatalf("%s: %d bundles are open", name, open)
			}
		}
		same(t, len(seen), files*each)
		same(t, reader.open.entries[0].spool.file != nil, name == "in files")
		testkit.NoError(t, reader.Close())
		same(t, len(reader.open.entries), 0)
	}
}

// A stopped job must find the same rows in each piece when a later build resumes it, so this sum may never change.
func TestThePiecesOfStoredBundlesNeverChange(t *testing.T) {
	const files, each = 4, 40_000
	dir := t.TempDir()
	for file := range files {
		writeAt(t, filepath.Join(dir, fmt.Sprint(file)), lines("y,shop", each, func(i int) string {
			return fmt.Sprintf("%d,s%d", file*each+i, i%7)
		}))
	}
	d, enc := scanned(t, Options{Label: "y"}, dir)
	d.Bundles = &Bundles{Interleave: 1, Room: 1, Members: [][]Member{
		{{Split: 0, To: each}, {Split: 2, To: each}, {Split: 3, To: 777}},
		{{Split: 1, To: each}, {Split: 3, From: 777, To: each}},
	}}
	// Many open bundles leave no room in memory, so the second reader has its rows in a file.
	for _, interleave := range []int{1, 1 << 20} {
		reader := testkit.Must(Open(d, enc))
		reader.Expect(interleave, 1)
		sum := crc32.NewIEEE()
		for _, plan := range d.Plans(Division{Seed: 5, HoldOut: 0.01}) {
			for _, part := range []Part{HeldOut, Training} {
				for i := range plan.Pieces(part) {
					fmt.Fprintln(sum, testkit.Must(reader.Piece(t.Context(), plan, part, i)).Labels)
				}
			}
		}
		testkit.NoError(t, reader.Close())
		same(t, sum.Sum32(), 2840090334)
	}
}
