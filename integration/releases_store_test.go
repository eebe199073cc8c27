//go:build linux

package integration

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

var release = flag.String("release", "", "store today's job folders under this name, in "+releasesFolder)

const (
	storedRows = 1009
	storedJob  = `data: {train: train.csv, test: test.csv, label: clicked}
model: {type: deepfm, dim: 4, hidden: [8], shard_above: 1}
train: {mode: sync, schedule: constant, batch_size: 64}
cluster: {ps: 2, partitions: 4, kernels: go}
checkpoint: {every: 100ms, keep: 1}
`
	storedSweep = `out: sweep
data: {train: train.csv, label: clicked}
model: {type: linear}
cluster: {partitions: 2}
checkpoint: {keep: 1}
sweep:
  try: {train.epochs: [1, 2]}
`
)

func TestStoreRelease(t *testing.T) {
	if *release == "" {
		t.Skip("make fixtures runs this")
	}
	if !regexp.MustCompile(`^\w[\w.-]*$`).MatchString(*release) {
		t.Fatalf("name a release like v1.2, not %q", *release)
	}
	r := newRig(t)
	r.write("train.csv", clicks(1, storedRows))
	r.write("test.csv", clicks(2, 100))
	r.write("job.yaml", storedJob)
	r.write("sweep.yaml", storedSweep)

	epochs := r.stopOnDelta() + 2
	testkit.NoError(t, os.CopyFS(r.path("finished"), os.DirFS(r.path("stopped"))))
	r.muster("run", "job.yaml", "--out=finished", fmt.Sprint("--epochs=", epochs))
	if p := r.statusOf("finished").Progress; p.ExamplesApplied != epochs*storedRows {
		t.Fatalf("%d epochs applied %d examples", epochs, p.ExamplesApplied)
	}
	r.write("predictions.csv", r.muster("predict", "finished", "test.csv"))
	r.muster("sweep", "sweep.yaml")
	jobs, files := r.runKinds()
	jobs = append(jobs, "stopped", "finished", "sweep")
	files = append(files, "job.yaml", "sweep.yaml", "train.csv", "test.csv", "predictions.csv")
	r.store(filepath.Join(releasesFolder, *release), jobs, files)
}

// stopOnDelta leaves a stopped job whose last checkpoint builds on another. It returns the epochs that have ended.
func (r *rig) stopOnDelta() int64 {
	r.out = r.path("stopped")
	run := r.launch("muster", r.tool(r.buildEagerForDeltas(), "run", "job.yaml", "--out=stopped", fmt.Sprint("--epochs=", endless)))
	r.awaitStatus("a checkpoint", func(s job.Status) bool { return s.Checkpoint != "" && s.Progress.ExamplesApplied > 0 })
	r.stop(run)
	if files := r.glob("stopped/checkpoints/*/server-0"); len(files) < 2 {
		r.t.Fatalf("the last checkpoint is a full one, so run this again: %q", files)
	}
	return int64(len(finishedEpoch.FindAllString(run.stdout(), -1)))
}

// buildEagerForDeltas builds a muster that writes deltas of any size. The real one begins at 64 MiB.
func (r *rig) buildEagerForDeltas() string {
	path, err := filepath.Abs("../internal/coord/recovery/deltas.go")
	testkit.NoError(r.t, err)
	source := testkit.ReadText(path)
	for old, eager := range map[string]string{"d.From, 64<<20": "d.From, 1", "d.Percent, 50": "d.Percent, 10000"} {
		testkit.WantText(r.t, path, source, old)
		source = strings.Replace(source, old, eager, 1)
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {path: r.write("eager/deltas.go", source)}})
	testkit.NoError(r.t, err)
	binary := r.path("eager/muster")
	overlayFile := r.write("eager/overlay.json", string(overlay))
	output, err := exec.Command("go", "build", "-overlay", overlayFile, "-o", binary, "../cmd/muster").CombinedOutput()
	if err != nil {
		r.t.Fatalf("go build: %v\n%s", err, output)
	}
	return binary
}

var hostField = regexp.MustCompile(`"host": ".*"`)

// store copies the jobs, less their logs and this machine's name.
func (r *rig) store(to string, jobs, files []string) {
	testkit.NoError(r.t, os.RemoveAll(to))
	for _, folder := range jobs {
		testkit.NoError(r.t, os.RemoveAll(r.path(folder, "logs")))
		for _, name := range []string{folder + "/status.json", folder + "/job-file.json"} {
			text := strings.ReplaceAll(testkit.ReadText(r.path(name)), r.dir, storedDesk)
			r.write(name, hostField.ReplaceAllString(text, `"host": "host"`))
		}
		testkit.NoError(r.t, os.CopyFS(filepath.Join(to, folder), os.DirFS(r.path(folder))))
	}
	for _, name := range files {
		testkit.NoError(r.t, os.MkdirAll(filepath.Dir(filepath.Join(to, name)), 0o777))
		testkit.NoError(r.t, os.WriteFile(filepath.Join(to, name), []byte(testkit.ReadText(r.path(name))), 0o666))
	}
}
