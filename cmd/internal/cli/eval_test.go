package cli

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
)

func TestEvalSlicesWeighsComparesAndReports(t *testing.T) {
	d := newDesk(t)
	const run = "muster run --train rows.csv --label y --model linear --epochs 2 --workers 1 --out "
	d.run(0, run+"new")
	d.run(0, run+"old --ignore price")
	const all = "muster eval new rows.csv --by shop,price --by note --importance --compare old --group note --report page.html"
	d.run(0, all).says("\nshop ", "\nprice ", "\nnote ", " to under ", "rise in log loss", "and there are 3", "too little data")
	d.run(0, "muster eval new rows.csv --compare old").says("new is better than old in AUC and log loss.")
	var e train.Evaluation
	d.check(json.Unmarshal([]byte(d.run(0, all+" --json").stdout()), &e))
	if len(e.Slices) != 17 || e.Importance.Columns[2].Name != "note" || e.Comparison.Differences["auc"].Value < 0.05 || len(e.Curves) != 4 {
		t.Errorf("%+v", e)
	}

	page := testkit.ReadText(d.path("page.html"))
	testkit.WantText(t, "the page", page, "Evaluation of new", "</html>")
	for line, text := range map[string]string{
		"--report rows.csv":            "must end in .html",
		"--each-value":                 "no effect without --by",
		"--compare old --compare new":  `also given as "old"`,
		"--compare= --report new.html": "needs the folder of a model",
	} {
		testkit.WantText(t, line, d.run(2, "muster eval new rows.csv "+line).stderr(), text)
	}
	d.save("short.csv", "shop,y\ns1,true\n")
	failed := d.start("muster eval new short.csv --report page.html")
	if failed.cmd.Wait() == nil || testkit.ReadText(d.path("page.html")) != page {
		t.Error("an evaluation that must fail has replaced the report")
	}
	d.save("folder.html/file", "")
	d.save("rows.html", rows(100, 1))
	testkit.WantText(t, "the error", d.run(2, "muster eval new rows.csv --report folder.html").stderr(), "must name a file")
	testkit.WantText(t, "the error", d.run(2, "muster eval new rows.html --report rows.html").stderr(), "is also an input")
	failed = d.start("muster eval new rows.csv --report rows.csv/page.html")
	if failed.cmd.Wait() == nil {
		t.Error("a report that cannot be written has passed")
	}
	testkit.WantText(t, "the error", failed.says("2,000 rows").stderr(), "rows.csv/page.html cannot be written")
	got, _ := d.pipe(0, testkit.ReadText(d.path("rows.csv")), "muster eval new - --by-range price --compare old")
	if want := d.run(0, "muster eval new rows.csv --by price --compare old").stdout(); got != want {
		t.Errorf("standard input gives %s, and the file %s", got, want)
	}
}

func TestEvalPrintsSeveralLabelsInTheModelsOrder(t *testing.T) {
	d := newDesk(t)
	d.run(0, "muster run --train rows.csv --labels y,note --model linear --epochs 1 --workers 1 --out both")
	var titles []string
	for line := range strings.Lines(d.run(0, "muster eval both rows.csv --by shop --importance").stdout()) {
		if title, _, _ := strings.Cut(strings.TrimSpace(line), ":"); strings.HasPrefix(title, "label ") {
			titles = append(titles, title)
		}
		if len(line) > 120 {
			t.Errorf("a line is too long: %s", line)
		}
	}
	if want := slices.Repeat([]string{"label y", "label note"}, 3); !slices.Equal(titles, want) {
		t.Errorf("got %q, want %q", titles, want)
	}
	d.run(0, "muster eval both rows.csv --label y").says("2,000 rows: AUC ")
}
