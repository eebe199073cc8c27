package train_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
	"github.com/muster/muster/train/internal/saved"
	"github.com/muster/muster/train/internal/saved/savedtest"
)

// clickModel publishes a DeepFM of 13 amounts and 26 columns of ids. It returns 500 rows too.
func clickModel(b *testing.B) (*drifter, []train.Column) {
	random := rand.New(rand.NewPCG(1, 9))
	cells := [][]string{nil}
	for i := range 39 {
		cells[0] = append(cells[0], fmt.Sprintf("c%d", i))
	}
	for range 20_000 {
		var row []string
		for i := range cells[0] {
			if i < 13 {
				row = append(row, fmt.Sprintf("%.2f", 100*random.ExpFloat64()))
			} else {
				row = append(row, strconv.Itoa(random.IntN(5000)))
			}
		}
		cells = append(cells, append(row, strconv.Itoa(random.IntN(2))))
	}
	columns := textColumns(cells[:501])
	cells[0] = append(cells[0], "y")
	r := newTrial(b, writeCells(b, cells))
	r.Config.Data.Categorical = cells[0][13:39]
	r.Config.Model.Type, r.Config.Train.Epochs = "deepfm", 1
	r.run(b)
	d := newDrifter(b, r.Out, b.TempDir())
	d.chain(1)
	return d, columns
}

// typedCells returns some of a column's cells as float32 amounts or as int64 ids.
func typedCells(text train.Column, rows int, ids bool) train.Column {
	c := train.Column{Name: text.Name, Kind: train.Float32}
	for _, cell := range text.Text[:rows] {
		x := testkit.Must(strconv.ParseFloat(cell, 32))
		if ids {
			c.Kind, c.Ints = train.Int, append(c.Ints, int64(x))
		} else {
			c.Floats = append(c.Floats, x)
		}
	}
	return c
}

func BenchmarkLive(b *testing.B) {
	d, columns := clickModel(b)
	var row, candidates []train.Column
	for i, c := range columns {
		// The even columns are the user's.
		row, candidates = append(row, typedCells(c, 1, i >= 13)), append(candidates, typedCells(c, 1+i%2*499, i >= 13))
	}
	l := watched(b, d.dir, train.WatchOptions{})
	await := func(version int64) {
		for l.State().Version < version {
			time.Sleep(time.Millisecond)
		}
	}
	for _, rows := range []string{"opened", "changed"} {
		for _, columns := range [][]train.Column{row, candidates} {
			b.Run(fmt.Sprintf("%s/rows=%d", rows, len(columns[1].Floats)), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					must(l.Score(b.Context(), columns))(b)
				}
			})
		}
		await(d.delta().Number)
	}

	// A tenth of the rows change every second, and the requests are timed one by one.
	changes := [][]saved.Change{d.change(0.1, 0.01), d.change(0.1, 0.01)}
	for _, every := range []time.Duration{time.Hour, time.Second} {
		b.Run(fmt.Sprint("version every ", every), func(b *testing.B) {
			var times []time.Duration
			published := time.Now()
			for b.Loop() {
				if time.Since(published) > every {
					d.last, published = savedtest.Delta(b, d.dir, d.last, changes[d.last.Number%2], nil), time.Now()
				}
				began := time.Now()
				must(l.Score(b.Context(), candidates))(b)
				times = append(times, time.Since(began))
			}
			slices.Sort(times)
			b.ReportMetric(float64(times[len(times)*99/100]), "p99-ns")
		})
	}
}
