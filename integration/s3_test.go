//go:build linux

package integration

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/s3test"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

// s3Rig has its data and its job's folder under root.
type s3Rig struct {
	*rig
	root string
}

func newS3Rig(t *testing.T) s3Rig {
	t.Helper()
	// This sets the AWS variables that the rig's processes inherit.
	root := s3test.Folder(t)
	r := s3Rig{parallelRig(t), root}
	r.out, r.env = root+"/job", append(r.env, "XDG_CACHE_HOME="+r.path("cache"))
	r.writeData()
	for _, path := range append(r.glob("data/*"), r.path("test.csv")) {
		r.put(strings.TrimPrefix(path, r.dir+"/"), testkit.ReadText(path))
	}
	return r
}

func (r s3Rig) put(name, content string) {
	r.t.Helper()
	testkit.NoError(r.t, storage.Write(r.t.Context(), storage.Open(r.root), name, []byte(content)))
}

func (r s3Rig) get(name string) string {
	r.t.Helper()
	content, err := storage.Read(r.t.Context(), storage.Open(r.root), name)
	testkit.NoError(r.t, err)
	return string(content)
}

func (r s3Rig) list(folder string) []string {
	r.t.Helper()
	names, err := storage.Open(r.root).List(r.t.Context(), folder)
	testkit.NoError(r.t, err)
	return names
}

// through sends the requests of processes that start from now on to an endpoint. The test's own go straight to the server.
func (r s3Rig) through(endpoint string) { r.env = append(r.env, "AWS_ENDPOINT_URL_S3="+endpoint) }

func (r s3Rig) wantNoCredentials() {
	r.t.Helper()
	texts := []string{r.get("job/status.json")}
	for _, path := range slices.Concat(r.glob("*.log"), r.glob("*.out"), r.glob("cache/muster/s3/*/logs/*.log")) {
		texts = append(texts, testkit.ReadText(path))
	}
	all := strings.Join(texts, "\n")
	for _, secret := range []string{s3test.AccessKey, s3test.SecretKey, s3test.TokenPrefix} {
		if strings.Contains(all, secret) {
			r.t.Errorf("a credential was shown:\n%s", all)
		}
	}
}

func TestAJobFromS3ToS3CountsExactly(t *testing.T) {
	r := newS3Rig(t)
	file := r.write("jobs/job.yaml", fmt.Sprintf("data:\n  train: %s/data/part-?.csv\n  test: %[1]s/test.csv\n  label: clicked\n", r.root))
	train := func(epochs int) *process {
		return r.start("muster", "run", file, "--out", r.out, fmt.Sprint("--epochs=", epochs), "--ps=2", "--workers=1",
			"--checkpoint-every=500ms", "--mode=sync", "--set=train.batch_size=16")
	}
	run := train(endless)
	checkpointed := r.awaitStatus("a checkpoint", func(s job.Status) bool { return s.Checkpoint != "" && s.Progress.ExamplesApplied > 0 })
	r.kill(pidsOf(checkpointed, roleServer)[0])
	r.awaitStatus("a restore", func(s job.Status) bool {
		return s.Restarts == 1 && strings.HasPrefix(s.Resumed, "resumed from checkpoints/")
	})
	testkit.WantText(t, "the nodes", r.start("muster", "scale", r.out, "--ps=3").wantExit(0).stdout(), "partitions")
	r.stop(run)
	testkit.WantText(t, "the copy of the job file", r.get("job/job-file.json"), "label: clicked")
	testkit.WantText(t, "the log", testkit.ReadText(r.glob("cache/muster/s3/*/logs/coordinator.log")[0]), "took a checkpoint")

	epochs := len(finishedEpoch.FindAllString(run.stdout(), -1)) + 2
	testkit.WantText(t, "the output", train(epochs).wantExit(0).stdout(), "resumed from")
	r.wantTrained(epochs)
	testkit.WantText(t, "the status", r.start("muster", "status", r.out).wantExit(0).stdout(), "succeeded", "AUC")
	if left := fmt.Sprint(r.list("job/records")); strings.Contains(left, storage.Probe) || r.glob("s3:") != nil {
		t.Errorf("left %v on S3, and %v on the disk", left, r.glob("s3:"))
	}

	for _, name := range []string{"model.json", "model.safetensors"} {
		r.write("copy/"+name, r.get("job/model/"+name))
	}
	scores := r.start("muster", "predict", r.out, r.root+"/test.csv").wantExit(0).stdout()
	if strings.Count(scores, "\n") != 1001 || scores != r.start("muster", "predict", "copy", "test.csv").wantExit(0).stdout() {
		t.Errorf("a copy on disk scores otherwise than this:\n%.200s", scores)
	}
	testkit.WantText(t, "the metrics", r.start("muster", "eval", r.out, r.root+"/data/").wantExit(0).stdout(), "5,003 rows")
	r.start("muster", "run", "--train", r.root+"/data", "--validation", r.root+"/test.csv", "--label=clicked", "--epochs=1", "--workers=1",
		"--init-from", r.out, "--out", r.root+"/second").wantExit(0)
	r.wantNoCredentials()

	// A writer has got as far as the weights of the next model.
	r.put("job/model/model.safetensors", r.get("second/model/model.safetensors"))
	testkit.WantText(t, "the error", r.start("muster", "predict", r.out, "test.csv").wantExit(1).stderr(), "is being replaced")
}

func TestASweepKeepsItsLeaderOnS3(t *testing.T) {
	r := newS3Rig(t)
	flags := r.trainingFlags(1, "--workers=1", "--set=sweep.parallel=1", "--try=train.learning_rate=0.00001,0.05")
	r.start("muster", append([]string{"sweep"}, flags...)...).wantExit(0)
	if trials := r.list("job/trials"); len(trials) != 2 || r.get(trials[1]) != r.get("job/model/model.safetensors") {
		t.Errorf("the trials' files are %v, and should be the model's two", trials)
	}
}

// outage refuses or holds requests, from the first one that writes a server's checkpoint file after it is armed.
type outage struct {
	armed, down, silent atomic.Bool
}

func (o *outage) handle(w http.ResponseWriter, r *http.Request, server http.Handler) {
	if r.Method == http.MethodPut && strings.HasPrefix(filepath.Base(r.URL.Path), "server-") && o.armed.Swap(false) {
		o.down.Store(true)
	}
	if !o.down.Load() {
		server.ServeHTTP(w, r)
		return
	}
	_, _ = io.Copy(io.Discard, r.Body)
	if o.silent.Load() {
		<-r.Context().Done()
	}
	w.WriteHeader(http.StatusServiceUnavailable)
}

func (o *outage) begin(t *testing.T) {
	t.Helper()
	o.armed.Store(true)
	await(t, "a checkpoint to meet the outage", o.down.Load)
}

func TestAJobSitsOutAnOutageDuringACheckpoint(t *testing.T) {
	r, o := newS3Rig(t), new(outage)
	r.through(s3test.Proxy(t, o.handle))
	// In sync mode training waits for the checkpoint, which spares the machine.
	flags := []string{
		"--workers=1", "--ps=1", "--checkpoint-every=300ms", "--mode=sync", "--set=train.batch_size=16", "--grace=1s", quickly,
	}
	run := r.train(endless, flags...)
	r.awaitStatus("a checkpoint", func(s job.Status) bool { return s.Checkpoint != "" })
	before := r.awaitNodes(1, 1)
	o.begin(t)
	// That takes longer than the supervisor gives a frozen coordinator.
	run.awaitLog("the status cannot be written")
	o.down.Store(false)
	resumed := r.freshStatus().Checkpoint
	after := r.awaitStatus("another checkpoint", func(s job.Status) bool { return s.Checkpoint > resumed })
	if after.Restarts != 0 || !slices.Equal(pidsOf(after, ""), pidsOf(before, "")) {
		t.Fatalf("the nodes were %v and are %v", before.Nodes, after.Nodes)
	}

	o.silent.Store(true)
	o.begin(t)
	run.terminate()
	testkit.WantText(t, "the output", run.wantExit(143).stderr(), "the last checkpoint did not finish")
	o.down.Store(false)
	r.finishTraining(flags...)
	r.wantNoCredentials()
}

func TestAnOutageDoesNotHoldUpACoordinatorsStop(t *testing.T) {
	r, o := newS3Rig(t), new(outage)
	r.through(s3test.Proxy(t, o.handle))
	o.silent.Store(true)
	// With no worker it only takes checkpoints.
	leader := r.start("coordinator", r.trainingFlags(1, "--listen", r.addr, "--ps=1", "--checkpoint-every=100ms", "--grace=1s")...)
	r.start("ps", "--join", r.addr)
	o.begin(t)
	leader.terminate()
	leader.wantExit(143)
}

func TestACheckpointThatFailsOnS3IsReported(t *testing.T) {
	r := newS3Rig(t)
	var down atomic.Bool
	down.Store(true)
	r.through(s3test.Proxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if down.Load() && strings.HasSuffix(r.URL.Path, "/server-1") {
			panic(http.ErrAbortHandler)
		}
		server.ServeHTTP(w, r)
	}))
	r.env = append(r.env, "AWS_MAX_ATTEMPTS=3")
	r.start("coordinator", r.trainingFlags(1, "--listen", r.addr, "--ps=2", "--checkpoint-every=300ms")...)
	r.start("ps", "--join", r.addr)
	r.start("ps", "--join", r.addr)
	s := r.awaitStatus("a failed checkpoint", func(s job.Status) bool { return s.CheckpointError != "" })
	testkit.WantText(t, "the error", s.CheckpointError, "server-1", "cannot be reached")
	files := r.list("job/checkpoints")
	if slices.ContainsFunc(files, func(name string) bool { return strings.HasSuffix(name, "manifest") }) {
		t.Errorf("half a checkpoint was committed: %v", files)
	}
	down.Store(false)
	r.awaitStatus("a checkpoint", func(s job.Status) bool { return s.Checkpoint != "" && s.CheckpointError == "" })
}

func TestAStoreThatIgnoresConditionalWritesIsRefused(t *testing.T) {
	r := newS3Rig(t)
	r.through(s3test.Ignoring(t, "If-None-Match"))
	r.train(1, "--workers=1").wantExit(1)
	r.wantFailure("no_conditional_writes", "If-None-Match", r.out)
	if records := r.list("job/records"); len(records) > 0 {
		t.Errorf("it wrote %v", records)
	}
}

func TestAServerWithOtherCredentialsIsNamedAtTheStart(t *testing.T) {
	r := newS3Rig(t)
	leader := r.start("coordinator", r.trainingFlags(1, "--listen", r.addr, "--ps=1")...)
	addr := r.freeAddr()
	r.env = append(r.env, "AWS_SECRET_ACCESS_KEY=wrong-"+s3test.SecretKey)
	r.start("ps", "--join", r.addr, "--listen", addr)
	leader.wantExit(1)
	r.wantFailure("folder_not_shared", addr, r.out, "403")
	r.wantNoCredentials()
}

func TestAURLWithCredentialsIsRefusedAndNotRepeated(t *testing.T) {
	r := newS3Rig(t)
	url := "s3://" + s3test.AccessKey + ":" + s3test.SecretKey + "@muster/x"
	for _, flag := range []string{"--test", "--init-from", "--out"} {
		testkit.WantText(t, "the error", r.train(1, flag, url).wantExit(2).stderr(), "s3://BUCKET/KEY")
	}
	r.start("muster", "status", url).wantExit(1)
	r.start("muster", "predict", url, "test.csv").wantExit(1)
	r.wantNoCredentials()
	if _, err := os.Stat(r.path("s3:")); err == nil {
		t.Error("the URL was taken for a folder")
	}
}
