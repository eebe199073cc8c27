//go:build linux

package files

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"
)

var long = flag.Bool("long", false, "follow 50,000 files with the usual limits, and say what that costs")

// randomName has no order, so that only the summary can tell it from the names that were forgotten.
func randomName(n int) string { return fmt.Sprintf("%.12x.csv", sha256.Sum256(fmt.Append(nil, n))) }

func processorTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func TestTheCursorStaysLevelAndKnowsForgottenFiles(t *testing.T) {
	count, recent := 6000, 64
	if *long {
		count, recent = 50_000, usualLimits.recent
	}
	r := newRig(t, func(r *rig) { r.limits.recent, r.limits.grace, r.limits.departed = recent, 0, 0 })
	var sizes []int
	began := processorTime(t)
	for n := range count {
		r.write(randomName(n), header+row(n))
		if (n+1)%(count/10) == 0 {
			r.settle()
			r.compact()
			sizes = append(sizes, len(r.snapshot))
		}
	}
	slices.Sort(r.got)
	r.want(span(0, count))
	t.Logf("the snapshots have %v bytes, and all took %v of processor time", sizes, processorTime(t)-began)
	// All the files of the last arrival are stored, however many they are.
	r.place("one more.csv", header+row(count))
	r.want([]int{count})
	r.compact()
	const summary, perEntry = summaryBuckets * (filterBytes + 20), 250
	if len(r.snapshot) > summary+recent*perEntry || sizes[9] > sizes[5]*21/20 || len(r.ranges) > count/100 {
		t.Errorf("the snapshots have %v and then %d bytes, and there are %d ranges", sizes, len(r.snapshot), len(r.ranges))
	}
	r.place("and another.csv", header+row(count+1))
	r.want([]int{count + 1})
	if size := len(r.changes[0]); size > 600 {
		t.Errorf("the change for one file has %d bytes", size)
	}
	if *long {
		measurePolling(t, r, count+2)
	}

	// While there is no coordinator, half of the files are deleted, some others are changed, and as many are new.
	r.stop()
	r.tick()
	for n := count/2 + 1; n < count; n++ {
		must(t, os.Remove(r.path(randomName(n))))
	}
	for n := range 300 {
		[]func(){
			func() { r.touch(randomName(n)) },
			func() { r.place(randomName(n), header+row(n)) },
			func() { r.append(randomName(n), row(n)) },
		}[n%3]()
		r.write(randomName(2*count+n), header+row(2*count+n))
	}
	r.restart()
	r.settle()
	slices.Sort(r.got)
	r.want(span(2*count, 2*count+300))
	if status := r.status(); status.ChangedFiles != 300 || status.LateFiles != 0 {
		t.Errorf("the status is %+v", status)
	}

	// Deleted files leave nothing behind, and do not count if they come back.
	must(t, os.Rename(r.dir, r.dir+"-away"))
	r.place("last.csv", header+row(0))
	r.until("the folder's loss", func() bool { return len(r.source.cursor.entries) <= recent })
	r.want([]int{0})
	if filled := len(r.source.cursor.summary.stored()); filled > 2*recent {
		t.Errorf("%d buckets are left", filled)
	}
	r.rename("../in-away/"+randomName(count/2), "back.csv")
	r.want()
	r.named("back.csv", "late")
}

func TestAFullSummaryStillRulesOutNewNames(t *testing.T) {
	t.Parallel()
	const count = 300_000
	var (
		s   summary
		all []uint64
	)
	for n := range 2 * count {
		all = append(all, rand.New(rand.NewPCG(1, uint64(n))).Uint64())
	}
	for keys := range slices.Chunk(all[:count], count/10) {
		s.apply(s.update(keys, nil, nil))
		s.know(keys...)
	}
	// So many have gone that no bucket's sum helps.
	s.recognize(all[count/2:])
	known := len(slices.DeleteFunc(slices.Clone(all[count/2:count]), func(key uint64) bool { return !s.has(key) }))
	mistaken := len(slices.DeleteFunc(all[count:], func(key uint64) bool { return !s.has(key) }))
	if known != count/2 || mistaken > count/100_000 {
		t.Errorf("%d of %d keys are known, and %d of %d others", known, count/2, mistaken, count)
	}
}

// measurePolling reports what a large folder costs when idle, and how soon a file in it is taken.
func measurePolling(t *testing.T, r *rig, first int) {
	r.source.limits.poll = usualLimits.poll
	const files, apart = 50, 217 * time.Millisecond
	placed := make(chan time.Time, files)
	go func() {
		for n := range files {
			time.Sleep(apart)
			r.place(randomName(first+n), header+row(first+n))
			placed <- time.Now()
		}
	}()
	var waits []time.Duration
	began, used := time.Now(), processorTime(t)
	for len(waits) < files {
		arrival, err := r.source.Next(t.Context(), r.enc)
		must(t, err)
		r.changes = append(r.changes, arrival.Change)
		must(t, r.source.Apply(arrival.Change))
		for _, at := range arrival.Ranges {
			for range at.Rows {
				waits = append(waits, time.Since(<-placed))
			}
		}
	}
	slices.Sort(waits)
	t.Logf("a renamed file waits %v, and %v at most; that takes %.1f%% of a core",
		waits[files/2], waits[files-1], 100*float64(processorTime(t)-used)/float64(time.Since(began)))
}
