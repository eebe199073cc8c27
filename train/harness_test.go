package train_test

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
	"github.com/muster/muster/train/internal/saved"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func write(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

// table writes rows whose label y depends on a category, on a number, and on a pair of categories.
func table(t testing.TB, task string, rows int, seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 1))
	var text strings.Builder
	text.WriteString("shop,item,price,y\n")
	for range rows {
		shop, item, price := random.IntN(4), random.IntN(12), random.NormFloat64()
		signal := float64(shop) - 1.5 + price + float64((shop+item)%2) - 0.5 + 0.3*random.NormFloat64()
		label := map[string]string{
			"binary":     fmt.Sprint(signal > 0),
			"multiclass": []string{"low", "=middle", "high"}[int(min(max(math.Round(signal/2), -1), 1)+1)],
			"regression": fmt.Sprintf("%.1f", 5000+1000*signal),
		}[task]
		fmt.Fprintf(&text, "s%d,i%d,%.4f,%s\n", shop, item, price, label)
	}
	return write(t, "rows.csv", text.String())
}

// documents writes libsvm rows of unit length, in which a tenth of the words hint at the label.
func documents(t testing.TB, rows int, seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 2))
	var text strings.Builder
	for range rows {
		label, weights, squares := random.IntN(2), make([]float64, 600), 0.0
		for range 60 {
			word := random.IntN(len(weights))
			if random.IntN(10) == 0 {
				word = 2*random.IntN(30) + label
			}
			weights[word] += 1 + float64(word%7)/7
		}
		for _, w := range weights {
			squares += w * w
		}
		fmt.Fprint(&text, label)
		for word, w := range weights {
			if w > 0 {
				fmt.Fprintf(&text, " %d:%.5f", word+1, w/math.Sqrt(squares))
			}
		}
		text.WriteByte('\n')
	}
	return write(t, "rows.svm", text.String())
}

// trial is a job on a cluster inside the test's process.
type trial struct {
	train.Job
	cluster job.Config
	// What the latest start observed.
	result train.Result
	epochs []train.Epoch
	notes  []string
}

func newTrial(t testing.TB, data string) *trial {
	r := &trial{Job: train.Job{Config: train.Defaults(), Out: t.TempDir()}, cluster: job.Defaults()}
	r.cluster.Out, r.cluster.Cluster.Workers, r.cluster.Cluster.Partitions = r.Out, 2, 4
	r.Config.Data.Train = []string{data}
	if strings.HasSuffix(data, ".csv") {
		r.Config.Data.Label = "y"
	}
	return r
}

func (r *trial) observed() train.Job {
	j := r.Job
	r.result, r.epochs, r.notes = train.Result{}, nil, nil
	j.Observer.Finished = func(result train.Result) { r.result = result }
	j.Observer.Note = func(line string) { r.notes = append(r.notes, line) }
	j.Observer.Epoch = func(e train.Epoch) {
		r.epochs = append(r.epochs, e)
		if r.Observer.Epoch != nil {
			r.Observer.Epoch(e)
		}
	}
	return j
}

func (r *trial) try(ctx context.Context) error {
	return job.InProcess(ctx, r.cluster, r.observed().Run)
}

func (r *trial) run(t testing.TB) train.Result {
	t.Helper()
	if err := r.try(t.Context()); err != nil {
		t.Fatal(err)
	}
	return r.result
}

func (r *trial) predictor(t testing.TB) *train.Predictor {
	p := must(train.Load(t.Context(), r.Out))(t)
	t.Cleanup(func() { p.Close() })
	return p
}

func (r *trial) weightsFile(t testing.TB) []byte {
	return must(os.ReadFile(filepath.Join(r.Out, "model", "model.safetensors")))(t)
}

// linearRows returns the table of a linear model with one output.
func (r *trial) linearRows(t testing.TB) map[uint64]float32 { return r.rowsBeforeLast(t, 0) }

// rowsBeforeLast returns a table of width 1, which so many parameters follow.
func (r *trial) rowsBeforeLast(t testing.TB, following int) map[uint64]float32 {
	m := must(saved.Open(t.Context(), r.Out))(t)
	defer m.Close()
	rows, table := map[uint64]float32{}, m.Weights[len(m.Weights)-1-following]
	for i, key := range table.Keys {
		rows[key] = table.Values[i]
	}
	return rows
}

func predictions(t testing.TB, p *train.Predictor, path string, keep ...string) [][]string {
	t.Helper()
	var out bytes.Buffer
	if err := p.WriteCSV(t.Context(), &out, train.Input{Paths: []string{path}}, keep...); err != nil {
		t.Fatal(err)
	}
	return must(csv.NewReader(&out).ReadAll())(t)
}

func wantFailure(t testing.TB, err error, reason, text string) {
	t.Helper()
	if !fault.HasReason(err, reason) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want the reason %s and %q", err, reason, text)
	}
}
