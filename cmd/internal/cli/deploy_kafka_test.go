package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestDeployKeepsATopicsURLAndPlacesItsFiles(t *testing.T) {
	const topic = "kafka://a:9092,b:9092/events"
	dir := t.TempDir()
	file := filepath.Join(dir, "job.yaml")
	text := "data: {train: '" + topic + "', label: y, follow: true}\nkafka: {ca_file: ca.pem}\nout: s3://jobs/a\n"
	testkit.NoError(t, os.WriteFile(file, []byte(text), 0o666))
	pods := []string{"kubernetes", file, "--image=muster:1"}
	for _, c := range []struct {
		args []string
		code int
		want []string
	}{
		{append(pods, "--volume=keys:"+dir), 0, []string{`"--train=` + topic + `"`, `"--set=kafka.ca_file=` + dir + `/ca.pem"`}},
		{pods, exitUsage, []string{"kafka.ca_file: no pod would see"}},
		{[]string{"slurm", file, "--set=kafka.ca_file=ca.pem"}, exitUsage, []string{"kafka.ca_file: give an absolute path"}},
		{[]string{"slurm", file, "--train=kafka://user:hunter2@a:9092/events"}, exitUsage, []string{"no user, password"}},
	} {
		var out strings.Builder
		root := Muster()
		root.SetOut(&out)
		root.SetErr(&out)
		if code := Execute(root, append([]string{"deploy"}, c.args...)); code != c.code || strings.Contains(out.String(), "hunter2") {
			t.Errorf("%q exited %d, want %d and no password:\n%s", c.args, code, c.code, &out)
		}
		testkit.WantText(t, "the output", out.String(), c.want...)
	}
}
