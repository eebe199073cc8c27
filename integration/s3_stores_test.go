//go:build linux

package integration

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/internal/storage/s3test"
	"github.com/muster/muster/job"
)

func TestAJobGoesOnWhileItsCredentialsRollOver(t *testing.T) {
	r, sts := newS3Rig(t), s3test.NewSTS(t)
	r.through(s3test.Proxy(t, sts.Guard))
	for name, value := range sts.Env {
		r.env = append(r.env, name+"="+value)
	}
	flags := []string{"--workers=1", "--ps=1", "--checkpoint-every=300ms", "--mode=sync", "--set=train.batch_size=16"}
	run := r.train(endless, flags...)
	s := r.awaitStatus("a checkpoint", func(s job.Status) bool { return s.Checkpoint != "" })
	for range 2 {
		sts.Expire()
		before := r.freshStatus().Checkpoint
		s = r.awaitStatus("another checkpoint", func(s job.Status) bool { return s.Checkpoint > before })
	}
	if s.Restarts != 0 || s.CheckpointError != "" || sts.Refused.Load() == 0 {
		t.Errorf("after %d refusals there were %d restarts, and the checkpoint's error is %q",
			sts.Refused.Load(), s.Restarts, s.CheckpointError)
	}
	r.stop(run)
	r.finishTraining(flags...)
	r.wantNoCredentials()
}

func TestAJobTrainsOnStoresThatDifferFromTheUsual(t *testing.T) {
	t.Parallel()
	var served atomic.Int64
	for name, store := range map[string]s3test.Handler{
		"another time":       s3test.Skewed(time.Hour),
		"a directory bucket": s3test.DirectoryBucket,
		"throttling": func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if served.Add(1)%4 == 0 {
				s3test.Refuse(w, r, http.StatusBadRequest, "ThrottlingException")
				return
			}
			server.ServeHTTP(w, r)
		},
		"a front end": func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			r.Header.Set("Accept-Encoding", "identity,gzip(gfe)")
			server.ServeHTTP(w, r)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newS3Rig(t)
			r.through(s3test.Proxy(t, store))
			r.start("muster", "run", "--train", r.root+"/data/part-*.csv", "--label=clicked", "--epochs=1", "--workers=1", "--ps=1",
				"--out", r.out).wantExit(0)
			r.wantTrained(1)
			r.wantRestarts(0)
			r.wantNoCredentials()
		})
	}
}
