package sched

import (
	"fmt"
	"testing"
	"time"
)

// bySize reports the time for each closure, which should not grow with the cluster.
func bySize(b *testing.B, round func(r *rig, workers []*fakeWorker)) {
	for _, size := range []int{20, 200, 2000} {
		b.Run(fmt.Sprint(size, " workers"), func(b *testing.B) {
			r := newRig(b)
			r.teach(time.Second)
			workers := make([]*fakeWorker, size)
			for i := range workers {
				workers[i] = r.worker(2)
			}
			for b.Loop() {
				round(r, workers)
				r.tidy()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(r.seq), "ns/closure")
		})
	}
}

func answerAll(workers []*fakeWorker) {
	for _, w := range workers {
		for w.Abort = nil; w.has() > 0; {
			w.succeed()
		}
	}
}

func BenchmarkStragglers(b *testing.B) {
	bySize(b, func(r *rig, workers []*fakeWorker) {
		r.submit(len(workers), Task{Speculative: true})
		r.Tick(r.now + time.Minute)
		answerAll(workers)
	})
}

func BenchmarkProfileOnBusyWorkers(b *testing.B) {
	bySize(b, func(r *rig, workers []*fakeWorker) {
		task := Task{Profile: "cached", Locality: "nowhere"}
		if r.seq == 0 {
			r.submit(2*len(workers), Task{})
			r.submit(lookAhead, task)
		}
		for _, w := range workers {
			r.submit(1, task)
			w.succeed()
		}
	})
}
