package cli

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

// pipe runs muster with some bytes on its standard input.
func (d *desk) pipe(code int, input, line string) (stdout, stderr string) {
	d.Helper()
	self, err := os.Executable()
	d.check(err)
	var out, errs strings.Builder
	cmd := exec.CommandContext(d.Context(), self, strings.Fields(line)[1:]...)
	cmd.Dir, cmd.Env = d.dir, append(os.Environ(), commandVariable+"=muster", "TMPDIR="+d.dir, "GORACE=atexit_sleep_ms=0")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &errs
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		d.Fatalf("%q ended with %v, want %d:\n%s", line, err, code, &errs)
	}
	return out.String(), errs.String()
}

func (d *desk) names() []string {
	names, err := filepath.Glob(d.path("*"))
	d.check(err)
	return names
}

func TestPredictReadsStandardInputAndWritesWholeFiles(t *testing.T) {
	d := newDesk(t)
	d.run(0, "muster run --train rows.csv --label y --epochs 1 --workers 1 --out job")
	fromFile := d.run(0, "muster predict job rows.csv")
	want, text := fromFile.stdout(), testkit.ReadText(d.path("rows.csv"))
	const legend = "column probability is the probability of y = \"true\", the positive class\n"
	if !strings.HasPrefix(want, "probability\n") || fromFile.stderr() != legend {
		t.Errorf("got %.30q and %q", want, fromFile.stderr())
	}
	d.run(0, "muster predict job rows.csv --keep shop,price,note --output kept.parquet")
	d.run(0, "muster predict job rows.csv --keep shop,price,note --output kept.csv.gz")
	d.run(0, "muster predict job rows.csv --output scores.txt")
	table, packed := testkit.ReadText(d.path("kept.parquet")), testkit.ReadText(d.path("kept.csv.gz"))
	unpacked, err := gzip.NewReader(bytes.NewBufferString(packed))
	d.check(err)
	_, err = io.Copy(io.Discard, unpacked)
	d.check(err)
	if !strings.HasPrefix(table, "PAR1") || testkit.ReadText(d.path("scores.txt")) != want {
		t.Errorf("the files do not have the formats that their names ask for")
	}

	d.save("bad.csv", rows(40_000, 2)+"s1,dear,n1,true\n")
	before := d.names()
	for line, input := range map[string]string{"job -": table, "job": text, "job /dev/stdin": packed} {
		if got, _ := d.pipe(0, input, "muster predict "+line); got != want {
			t.Errorf("%s: got %.60q, want %.60q", line, got, want)
		}
	}
	for _, c := range []struct {
		code              int
		input, args, says string
	}{
		{1, "shop,price,note\ns1,1,n1\ns1,dear,n1\n", "-", "standard input:3: column price"},
		{1, "", "-", "standard input: the file is empty"},
		{2, "", "", "FILE is missing"},
		{1, "", "bad.csv --output scores.txt", "bad.csv:40002"},
		{1, "", "bad.csv --output new.parquet", "bad.csv:40002"},
		{2, "", "rows.csv --output ./rows.csv", "is also an input"},
		{2, "", "rows.csv --output job", "must name a file"},
		{2, "", "kept.parquet --keep probability --output new.parquet", `two columns would be called "probability"`},
	} {
		_, got := d.pipe(c.code, c.input, "muster predict job "+c.args)
		if !strings.Contains(got, c.says) || strings.Count(got, "\n") != 1 {
			t.Errorf("%s: got %q, want %q", c.args, got, c.says)
		}
	}
	d.run(2, "muster predict job")
	if after := d.names(); !slices.Equal(after, before) || testkit.ReadText(d.path("scores.txt")) != want {
		t.Errorf("a file was changed or left behind: there were %q, and are %q", before, after)
	}
}
