//go:build linux

package integration

import (
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestReportDrawsItsFiguresAndShowsUsersTextAsText(t *testing.T) {
	r := newRig(t)
	b := newBrowser(t)
	const markup, class = `</td><img src=x>`, `</svg><script>throw 1</script>`
	long := strings.Repeat("verylong", 30)
	values := []string{markup, long, "a\u202eb", "{{.Title}} & <b>"}
	random := rand.New(rand.NewPCG(1, 1))
	rows := [][]string{{markup, long, "y"}}
	for range 900 {
		kind, size := random.IntN(len(values)), random.NormFloat64()
		signal := float64(kind)/2 + size + random.NormFloat64()
		rows = append(rows, []string{values[kind], fmt.Sprintf("%.3f", size), []string{class, long, "plain"}[int(min(max(signal, 0), 2))]})
	}
	var text strings.Builder
	testkit.NoError(t, csv.NewWriter(&text).WriteAll(rows))
	data := r.write("rows.csv", text.String())
	flags := []string{"run", "--train", data, "--label=y", "--model=linear", "--epochs=3", "--workers=1", "--out"}
	r.start("muster", append(flags, r.path("<i>new"))...).wantExit(0)
	r.start("muster", append(flags, r.path("old"), "--ignore", long)...).wantExit(0)
	page := r.path("report.html")
	flags = []string{"eval", r.path("<i>new"), data, "--by", markup, "--by", long, "--compare", r.path("old"), "--report", page}
	r.start("muster", flags...).wantExit(0)

	b.open("file://" + page)
	if count := b.count("script, img, h1 i, td b, th b, link, [src], [href]"); count > 0 {
		t.Errorf("the page has %d elements that the data made, or that lead elsewhere", count)
	}
	testkit.WantText(t, "the verdict", b.text("#verdict"), "<i>new is better than ")
	testkit.WantText(t, "the legend", b.text(".legend"), class, long, "other model")
	testkit.WantText(t, "the slices", b.text("#slices tbody th"), markup, long, `a\u202eb`, values[3], " to under ")
	testkit.WantText(t, "the drift", b.text("#drift tbody"), markup)
	if got := b.text("#importance tbody th"); got != long+"\n"+markup {
		t.Errorf("the columns by importance are %q", got)
	}
	// Three classes have a ROC curve each, and two models a calibration curve. Each must fill much of its picture and stay within it.
	const drawn = `[...document.querySelectorAll("polyline")].map(line => line.getBBox()).filter(box =>
		box.width > 20 && box.x >= 62 && box.x + box.width <= 362.1 && box.y >= 10 && box.y + box.height <= 310.1).length`
	if curves := inBrowser(b, chromedp.Evaluate[int](drawn)); curves != 5 {
		t.Errorf("%d curves are drawn, not 5", curves)
	}
	if width := inBrowser(b, chromedp.Evaluate[float64](`document.querySelector("#importance rect").getBBox().width`)); width < 50 {
		t.Errorf("the bar of the most important column is %g pixels wide", width)
	}
	b.wantFit("report")
}
