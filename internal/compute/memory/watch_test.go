package memory

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"testing"
	"testing/fstest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

// machine has 8,000 MiB, with some of them available, and more files as pairs of name and text.
func machine(availableMiB int, files ...string) fstest.MapFS {
	meminfo := fmt.Appendf(nil, "MemTotal:  8192000 kB\nMemFree: 1 kB\nMemAvailable: %d kB\n", availableMiB<<10)
	root := fstest.MapFS{"proc/meminfo": {Data: meminfo}}
	for file := range slices.Chunk(files, 2) {
		root[file[0]] = &fstest.MapFile{Data: []byte(file[1] + "\n")}
	}
	return root
}

func TestSystemLimits(t *testing.T) {
	whole, group := Limit{"the machine", 8000 * mib, 1000 * mib}, Limit{"the cgroup", 900, 500}
	for name, c := range map[string]struct {
		root fstest.MapFS
		want []Limit
	}{
		"no files":  {fstest.MapFS{}, nil},
		"no cgroup": {machine(7000, "proc/self/cgroup", "nonsense"), []Limit{whole}},
		"version 2, on a parent": {machine(7000, "proc/self/cgroup", "0::/pod/box", "sys/fs/cgroup/pod/box/memory.max", "max",
			"sys/fs/cgroup/pod/memory.max", "900", "sys/fs/cgroup/pod/memory.current", "800",
			"sys/fs/cgroup/pod/memory.stat", "file 350\ninactive_file 200\nactive_file 100"), []Limit{whole, group}},
		"version 1, in a container": {machine(7000, "proc/self/cgroup", "5:cpu:/\n4:memory:/docker/1\n0::/",
			"sys/fs/cgroup/memory/memory.limit_in_bytes", "900", "sys/fs/cgroup/memory/memory.usage_in_bytes", "800",
			"sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 300"), []Limit{whole, group}},
		"version 1, with no limit": {machine(7000, "proc/self/cgroup", "4:memory:/",
			"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712"), []Limit{whole}},
	} {
		if got := systemLimits(c.root); !slices.Equal(got, c.want) {
			t.Errorf("%s: %#v, want %#v", name, got, c.want)
		}
	}
}

func TestAWarningComesBeforeTheRefusal(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	var h heap
	w := &Watch{log: zap.New(core), heap: func() heap { return h }, release: func() { h.resident = h.live }}
	for i, step := range []struct {
		available, live, garbage int64
		reached                  string
		lines                    int
	}{
		{available: 1, live: 10},
		{available: 7000, live: 3000},
		{available: 7000, live: 3000, garbage: 990},
		{available: 7000, live: 3650, lines: 1},
		{available: 7000, live: 3700, garbage: 290, lines: 1},
		{available: 7000, live: 3850, reached: "GOMEMLIMIT", lines: 2},
		{available: 7000, live: 100, lines: 3},
		{available: 300, live: 100, reached: "the machine", lines: 5},
	} {
		w.root, h = machine(int(step.available)), heap{resident: (step.live + step.garbage) * mib, live: step.live * mib, limit: 4000 * mib}
		w.look()
		var reached string
		if limit := w.reached; limit != nil {
			reached = limit.source
		}
		if reached != step.reached || logs.Len() != step.lines {
			t.Fatalf("step %d: reached %q, and logged %v", i, reached, logs.All())
		}
	}
}

func TestThePaceFollowsWhatHoldsPointers(t *testing.T) {
	for h, want := range map[heap]int{
		{}:                                      100,
		{live: 60 * mib}:                        100,
		{live: 8000 * mib, scanned: mib}:        3,
		{live: 8000 * mib, scanned: 8000 * mib}: 100,
	} {
		if got := h.percent(); got != want {
			t.Errorf("%+v: %d%%, want %d", h, got, want)
		}
	}
}

func TestALargeHeapIsCollectedLongBeforeItDoubles(t *testing.T) {
	t.Setenv("GOGC", "")
	percent := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	table := make([]byte, 512*mib)
	runtime.GC()
	w := Start(zap.NewNop())
	for deadline := time.Now().Add(time.Minute); percent() > 15 && time.Now().Before(deadline); {
		time.Sleep(lookEvery)
	}
	paced := percent()
	w.Stop()
	runtime.KeepAlive(table)
	if paced > 15 || percent() != 100 {
		t.Errorf("GOGC was %d, and is %d", paced, percent())
	}
}
