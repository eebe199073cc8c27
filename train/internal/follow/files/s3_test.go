//go:build linux

package files

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/s3test"
)

func TestAPrefixIsFollowedThroughAnOutage(t *testing.T) {
	prefix := s3test.Folder(t)
	var down atomic.Bool
	endpoint := s3test.Proxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if down.Load() {
			s3test.Refuse(w, r, http.StatusForbidden, "AccessDenied")
		} else {
			server.ServeHTTP(w, r)
		}
	})
	put := func(name, text string) { must(t, storage.Write(t.Context(), storage.Open(prefix), name, []byte(text))) }
	r := newRig(t, func(r *rig) {
		r.config.Paths, r.config.Options.Marker = []string{prefix + "/dt=*?endpoint=" + endpoint}, "_SUCCESS"
		r.config.Options.Quiet, r.limits.small = day, 1000
	})
	r.want()
	put("dt=2024-01-02/a.csv", header+strings.TrimSpace(rows(5000, 5003)))
	put("dt=2024-01-02/b.csv", header+rows(5003, 5006))
	put("dt=2024-01-02/c.parquet", asParquet(t, 5006, 5009, 2))
	put("dt=2024-01-01/a.csv.gz", gzipped(header+rows(0, 5000)))
	put("other/a.csv", header+rows(0, 3))
	put("dt=2024-01-01/_SUCCESS", "")
	put("dt=2024-01-02/_SUCCESS", "")
	r.until("the backlog", func() bool { return len(r.got) >= 5009 })
	r.want(span(0, 5009))

	down.Store(true)
	r.until("the outage", func() bool { return strings.Contains(r.status().SourceError, "403") })
	put("dt=2024-01-02/a.csv", header+rows(5000, 5003)+row(5009))
	put("dt=2024-01-02/b.csv", header+rows(5004, 5007))
	put("dt=2024-01-02/c.parquet", asParquet(t, 5006, 5009, 2))
	put("dt=2024-01-02/d.csv", header+rows(5010, 10_000))
	r.restart()
	r.want()
	down.Store(false)
	r.until("the end of the outage", func() bool { return len(r.got) >= 4991 })
	slices.Sort(r.got)
	r.want(span(5009, 10_000))
	r.named("b.csv?endpoint="+endpoint, "changed")
	// The sample of a later job has the same objects.
	sampled, err := open(r.config, r.limits)
	must(t, err)
	defer sampled.Close()
	if sample, err := sampled.Sample(t.Context()); err != nil || len(sample) != 5 || sample[0].Keys[0].Value != "2024-01-01" {
		t.Errorf("the sample is %v: %v", sample, err)
	}
	if status := r.status(); status.SourceError != "" || status.ChangedFiles != 1 || status.DeletableBefore.IsZero() {
		t.Errorf("the status is %+v", status)
	}
}
