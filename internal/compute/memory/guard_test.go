package memory

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"go.uber.org/zap"
)

// inCgroup is a large machine, on which the process's group uses some of its 1,000 MiB. The reserve is 128 MiB.
func inCgroup(usedMiB int) fstest.MapFS {
	return machine(7000, "proc/self/cgroup", "0::/job/task",
		"sys/fs/cgroup/job/memory.max", fmt.Sprint(1000*mib), "sys/fs/cgroup/job/memory.current", fmt.Sprint(usedMiB*mib))
}

func watchOf(root fstest.MapFS, residentMiB int64) *Watch {
	h := heap{resident: residentMiB * mib, limit: math.MaxInt64}
	return &Watch{log: zap.NewNop(), root: root, heap: func() heap { return h }, release: func() {}}
}

func TestWhatStaysLeavesTheReserveAndWhatIsBorrowedUsesIt(t *testing.T) {
	for _, c := range []struct {
		used, resident, wanted int
		grows, borrows         bool
	}{
		{used: 500, resident: 400, wanted: 370, grows: true, borrows: true},
		{used: 500, resident: 400, wanted: 380, borrows: true},
		{used: 500, resident: 400, wanted: 470},
		{used: 999, resident: 10, wanted: 1, grows: true, borrows: true},
		{used: 20, resident: 10, wanted: 2000},
	} {
		watch := func() *Watch { return watchOf(inCgroup(c.used), int64(c.resident)) }
		spare, grow, borrow := watch().Spare(c.wanted*mib), watch().Grow(c.wanted*mib), watch().Borrow(c.wanted*mib)
		if spare != c.grows || (grow == nil) != c.grows || (borrow == nil) != c.borrows {
			t.Errorf("%+v: Spare is %v, Grow %v, and Borrow %v", c, spare, grow, borrow)
		}
		if grow != nil && !strings.Contains(grow.Error(), "1000 MiB that the cgroup allows") {
			t.Errorf("%+v: %v", c, grow)
		}
	}
}

func TestClaimsBetweenTwoLooksAddUp(t *testing.T) {
	w := watchOf(inCgroup(500), 400)
	w.look()
	if !w.Claim(200*mib) || w.Claim(200*mib) {
		t.Error("one claim should fit, and not two")
	}
}

func TestAServerGivesItsNeighborsTimeToGiveWay(t *testing.T) {
	w, looks := watchOf(inCgroup(900), 400), 0
	own := w.heap
	w.patience = time.Hour
	w.heap = func() heap {
		looks++
		if looks == 8 {
			w.root = inCgroup(700)
		}
		return own()
	}
	if err := w.Grow(mib); err != nil {
		t.Error(err)
	}
}

type orders []string

func (o *orders) Hold()      { *o = append(*o, "hold") }
func (o *orders) Allow()     { *o = append(*o, "allow") }
func (o *orders) Shed() bool { *o = append(*o, "shed"); return true }

func TestACacheGivesWayBeforeAServerRefuses(t *testing.T) {
	var got orders
	for _, used := range []int{100, 760, 820, 100} {
		fitCache(inCgroup(used), &got)
		if err := watchOf(inCgroup(used), 50).Grow(mib); err != nil {
			t.Error(err)
		}
	}
	if fmt.Sprint(got) != "[allow hold shed allow]" {
		t.Error(got)
	}
}

func TestGarbageFollowsWhatTheGroupHasLeft(t *testing.T) {
	for _, c := range []struct{ used, live, want int64 }{
		{used: 144, live: 100, want: 250},
		{used: 800, live: 100, want: 124},
		{used: 850, live: 850, want: 900},
	} {
		got := softLimit(heap{resident: c.live * mib, live: c.live * mib}, systemLimits(inCgroup(int(c.used))))
		if got != c.want*mib {
			t.Errorf("%+v: %d MiB", c, got/mib)
		}
	}
}

func TestKillsAreCountedInTheNearestGroupThatCounts(t *testing.T) {
	for file, groups := range map[string]string{
		"sys/fs/cgroup/memory/job/memory.oom_control": "4:memory:/job\n0::/",
		"sys/fs/cgroup/memory/memory.oom_control":     "4:memory:/docker/1",
		"sys/fs/cgroup/job/memory.events":             "0::/job/task",
		"proc/vmstat":                                 "0::/",
	} {
		root := machine(7000, "proc/self/cgroup", groups, "proc/vmstat", "oom_kill 50", file, "oom_kill_disable 0\noom 9\noom_kill 3")
		kills := watchKills(root)
		root["proc/vmstat"].Data = []byte("oom_kill 51\n")
		if file != "proc/vmstat" && kills.Rose() {
			t.Errorf("%s: a kill elsewhere on the machine counts", file)
		}
		root[file].Data = []byte("oom_kill_disable 0\noom 9\noom_kill 4\n")
		if !kills.Rose() || kills.Rose() {
			t.Errorf("%s: a kill does not count once", file)
		}
	}
	if watchKills(fstest.MapFS{}).Rose() {
		t.Error("a system with no count reports a kill")
	}
}

// sharedGroup is a cgroup with a server of 300 MiB, and a worker whose cache can give way.
type sharedGroup struct {
	orders
	cacheMiB, fixedMiB, pressed int
}

func (g *sharedGroup) Shed() bool {
	g.cacheMiB /= 2
	return true
}

func (g *sharedGroup) root() fstest.MapFS {
	return inCgroup(300 + g.cacheMiB + g.fixedMiB + g.pressed/mib)
}

func (g *sharedGroup) watch(t *testing.T) *Watch {
	w := watchOf(g.root(), 300)
	own := w.heap
	w.heap = func() heap {
		fitCache(g.root(), g)
		w.root = g.root()
		return own()
	}
	w.occupy = func(bytes int) (func(), error) {
		g.pressed += bytes
		if tightest(systemLimits(g.root())).spare() < 1 {
			t.Error("the reserve was taken")
		}
		return func() { g.pressed -= bytes }, nil
	}
	return w
}

func TestCachesGiveWayToALargeRequest(t *testing.T) {
	for _, take := range []func(*Watch, int) error{(*Watch).Grow, (*Watch).Borrow} {
		g := &sharedGroup{cacheMiB: 440}
		w := g.watch(t)
		w.patience = time.Hour
		if err := take(w, 500*mib); err != nil || g.pressed != 0 || g.cacheMiB > 170 {
			t.Errorf("%v, with %d bytes still pressed and a cache of %d MiB", err, g.pressed, g.cacheMiB)
		}
	}
}

func TestALargeRequestIsRefusedIfNothingGivesWay(t *testing.T) {
	g := &sharedGroup{fixedMiB: 440}
	w := g.watch(t)
	w.patience = time.Hour
	if w.Grow(600*mib) == nil {
		t.Error("more was granted than the server could have alone")
	}
	w.patience = lookEvery
	if err := w.Grow(400 * mib); err == nil || g.pressed != 0 {
		t.Errorf("%v, with %d bytes still pressed", err, g.pressed)
	}
	w.patience = time.Hour
	if w.Grow(400*mib) == nil {
		t.Error("the next request was granted")
	}
}
