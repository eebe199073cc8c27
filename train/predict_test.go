package train_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/train"
)

func trained(t *testing.T, task string) *trial {
	r := newTrial(t, table(t, task, 1000, 1))
	r.Config.Train.Epochs = 3
	r.run(t)
	return r
}

func TestRowsAndFilesScoreAlikeAndInOrder(t *testing.T) {
	t.Parallel()
	p := trained(t, "binary").predictor(t)
	// No label, other columns in another order, and categories that are new.
	columns, rows, text := []string{"PRICE", "item", "shop"}, [][]string{}, "PRICE,item,shop\n"
	for i := range 1300 {
		rows = append(rows, []string{fmt.Sprint(float64(i%9-4) / 2), fmt.Sprint("i", i%17), fmt.Sprint("s", i%5)})
		text += strings.Join(rows[i], ",") + "\n"
	}
	written := predictions(t, p, write(t, "new.csv", text), "item")
	if len(written) != len(rows)+1 || !slices.Equal(written[0], []string{"item", "probability"}) {
		t.Fatalf("%d lines, the first of them %q", len(written), written[0])
	}
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			all, err := p.Predict(columns, rows)
			if err != nil || len(all) != len(rows) {
				t.Error(len(all), err)
			}
			for i, got := range all {
				want, _ := strconv.ParseFloat(written[i+1][1], 64)
				if math.Abs(got.Value-want) > 1e-6 || written[i+1][0] != rows[i][1] || got.Class != fmt.Sprint(want > 0.5) {
					t.Errorf("row %d: %+v and %q", i, got, written[i+1])
					return
				}
			}
		})
	}
	group.Wait()

	var out bytes.Buffer
	err := p.WriteCSV(t.Context(), &out, train.Input{Paths: []string{write(t, "short.csv", "shop,item\ns1,i1\n")}})
	if err == nil || !strings.Contains(err.Error(), "price") || out.Len() > 0 {
		t.Errorf("without a column: %v, and the output %q", err, &out)
	}
	p.Close()
	if _, err := p.Predict(columns, rows); err == nil {
		t.Error("a closed model scored rows")
	}
}

// fullDisk takes so many writes, and fails after those.
type fullDisk int

var errFullDisk = errors.New("the disk is full")

func (d *fullDisk) Write(p []byte) (int, error) {
	*d--
	if *d < 0 {
		return 0, errFullDisk
	}
	return len(p), nil
}

// It is not parallel, as it sets the number of cores.
func TestAnyNumberOfCoresWritesTheSameBytesUpToABadRow(t *testing.T) {
	p := trained(t, "multiclass").predictor(t)
	// The bad row lies past those that are checked before any is written.
	const good = 40_000
	var text strings.Builder
	text.WriteString("price,item,shop\n")
	for i := range good {
		fmt.Fprintf(&text, "%v,i%d,s%d\n", float64(i%9-4)/2, i%17, i%5)
	}
	in := train.Input{Paths: []string{write(t, "new.csv", text.String()+"oops,i1,s1\n"+text.String())}}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	var first string
	for _, cores := range []int{1, 2, 7} {
		runtime.GOMAXPROCS(cores)
		var out strings.Builder
		err := p.WriteCSV(t.Context(), &out, in, "item")
		wantFailure(t, err, "bad_row", fmt.Sprintf("new.csv:%d:", good+2))
		first = cmp.Or(first, out.String())
		if lines := strings.Count(out.String(), "\n"); lines != 1+good/512*512 || out.String() != first {
			t.Errorf("%d cores wrote %d lines, or other bytes than one core", cores, lines)
		}
	}
	if err := p.WriteCSV(t.Context(), new(fullDisk(3)), in); !errors.Is(err, errFullDisk) {
		t.Errorf("on a full disk: %v", err)
	}
}

func TestEchoedTextStaysText(t *testing.T) {
	t.Parallel()
	want := map[string]string{
		"=1+1": "'=1+1", "+A1": "'+A1", "-2+3": "'-2+3", "@SUM(A1)": "'@SUM(A1)", "\u200b=1": "'\u200b=1", "＝1": "'＝1",
		"-Xk3a9Qw": "-Xk3a9Qw", "--a_b-": "--a_b-", "-é1": "-é1", "-A1()": "'-A1()", "-a b": "'-a b", "-cmd|x!A0": "'-cmd|x!A0",
		"-2.5": "-2.5", "a=b": "a=b", "a,\"b\"\n=c": "a,\"b\"\n=c",
	}
	text, cells := "note,shop,item,price\n", []string{}
	for cell := range want {
		text, cells = text+`"`+strings.ReplaceAll(cell, `"`, `""`)+"\",s1,i1,0.5\n", append(cells, cell)
	}
	p := trained(t, "multiclass").predictor(t)
	rows := predictions(t, p, write(t, "notes.csv", text), "note")
	for i, cell := range cells {
		if row := rows[i+1]; row[0] != want[cell] || row[1] != "'=middle" || len(row) != 5 {
			t.Errorf("%q was written as %q", cell, row)
		}
	}
	// A spreadsheet that splits at semicolons or tabs would find a formula in these cells, were they not quoted.
	for _, cell := range []string{"\"a;=1\"", "\"a\t=1\""} {
		var out strings.Builder
		in := train.Input{Paths: []string{write(t, "split.csv", "note,shop,item,price\n"+cell+",s1,i1,0.5\n")}}
		if err := p.WriteCSV(t.Context(), &out, in, "note"); err != nil || !strings.Contains(out.String(), "\n"+cell+",") {
			t.Errorf("%s was written as %q: %v", cell, &out, err)
		}
	}
}

func TestSlicesAddUpToTheWhole(t *testing.T) {
	t.Parallel()
	in := train.Input{Paths: []string{table(t, "regression", 700, 2)}}
	e := must(trained(t, "regression").predictor(t).Evaluate(t.Context(), in, "shop"))(t)
	var rows, squares float64
	for _, s := range e.Slices {
		rows, squares = rows+float64(s.Rows), squares+float64(s.Rows)*s.Metrics["rmse"]*s.Metrics["rmse"]
	}
	if len(e.Slices) != 4 || rows != 700 || e.Slices[0].Rows < e.Slices[3].Rows ||
		math.Abs(math.Sqrt(squares/rows)-e.Metrics["rmse"]) > 1e-6 {
		t.Errorf("%+v", e)
	}
}

func TestADamagedModelIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	r := trained(t, "binary")
	description, weights := string(must(os.ReadFile(filepath.Join(r.Out, "model", "model.json")))(t)), string(r.weightsFile(t))
	for text, files := range map[string][2]string{
		"format version 4": {strings.Replace(description, `"version": 1`, `"version": 4`, 1), weights},
		"tensor embedding": {strings.Replace(description, `"dim": 64`, `"dim": 9`, 1), weights},
		"not registered":   {strings.Replace(description, "deepfm", "other", 1), weights},
		"model.json":       {description[:100], weights},
		"cut short":        {description, weights[:len(weights)-1]},
	} {
		dir := filepath.Dir(write(t, "model.json", files[0]))
		if err := os.WriteFile(filepath.Join(dir, "model.safetensors"), []byte(files[1]), 0o666); err != nil {
			t.Fatal(err)
		}
		_, err := train.Load(t.Context(), dir)
		wantFailure(t, err, "bad_model", text)
	}
	_, err := train.Load(t.Context(), t.TempDir())
	wantFailure(t, err, "bad_model", "holds no model")
}

func TestALoadThatRunsOutOfTimeDoesNotBlameTheModel(t *testing.T) {
	t.Parallel()
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer silent.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	location := "s3://bucket/job?anonymous=true&region=test&endpoint=" + silent.URL
	if _, err := train.Load(ctx, location); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
