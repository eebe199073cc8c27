//go:build linux

package integration

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/internal/python/pythontest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

var (
	faults    = flag.Int("faults", 30, "how many faults the chaos test strikes, at least")
	chaosSeed = flag.Uint64("chaos-seed", 1, "the seed of the chaos test's faults; where they land also depends on timing")
)

const (
	// A job is left in peace after this many faults, so that it is checked.
	faultsPerJob = 12
	// Each start of PyTorch takes seconds, so modules take part only in a run with this many faults, as that of make chaos is.
	faultsForModules = 100
	// A short job may end before it is seen to train, so a transport must be seen in use only once it has this many faults.
	faultsToSeeTransport = 50
	shortestJob          = time.Second
	chaosLostAfter       = 2 * time.Second
	roleSupervisor       = "supervisor"
	// roleInterpreter is a child of a worker or of the coordinator.
	roleInterpreter = "interpreter"
)

var chaosCluster = []string{
	"--workers=3", "--ps=2", "--checkpoint-every=400ms", "--max-restarts=1000", "--lost-after=" + chaosLostAfter.String(),
}

// workload is a job that checks itself. Its digest, if it has one, is the same on every run.
type workload struct {
	start  func(r *rig, epochs int, cluster []string) *process
	check  func(r *rig, epochs int, run *process) (digest string)
	epochs int
	// copies has the job keep two of each partition, on three servers.
	copies bool
	// scans says that the job's scan is long enough to be struck.
	scans bool
	// python says that the job's nodes have interpreters.
	python bool
	// endless says that the job goes on until its check stops it.
	endless bool
}

func programWorkload(scenario string, round int) workload {
	const pieces = 31
	return workload{
		start: func(r *rig, epochs int, cluster []string) *process {
			flags := []string{
				"--scenario", scenario, fmt.Sprint("--pieces=", pieces), fmt.Sprint("--epochs=", epochs), fmt.Sprint("--round=", round),
			}
			return r.supervised(append(flags, cluster...)...)
		},
		check: func(r *rig, epochs int, run *process) string {
			audit := run.printedAudit()
			if round == 0 {
				wantExact(r.t, audit, pieces*epochs)
				return ""
			}
			wantRows(r.t, audit, pieces*epochs, script.OnceEachInRound)
			return audit.Model
		},
	}
}

func trainerWorkload(mode string) workload {
	return workload{
		start: func(r *rig, epochs int, cluster []string) *process {
			return r.train(epochs, append([]string{"--model=deepfm", "--mode", mode}, cluster...)...)
		},
		check: func(r *rig, epochs int, run *process) string {
			run.wantExit(0)
			r.wantTrained(epochs)
			if mode != "sync" {
				return ""
			}
			return r.modelDigest()
		},
	}
}

// bundledWorkload trains on data that is scanned in many units and read in many bundles.
func bundledWorkload(mode string) workload {
	w := trainerWorkload(mode)
	start := w.start
	w.scans = true
	w.start = func(r *rig, epochs int, cluster []string) *process {
		if r.glob("data") == nil {
			r.writeData()
			for _, name := range []string{"data/part-0.csv", "data/part-1.csv", "data/part-2.csv", "data/part-3.csv", "test.csv"} {
				r.write(name, widened(testkit.ReadText(r.path(name))))
			}
		}
		return start(r, epochs, append([]string{"--ignore=note", "--set=data.shuffle_bytes=65536"}, cluster...))
	}
	return w
}

// widened adds ten features to a table, and a long note whose second line looks like a row to a unit that starts within it.
func widened(table string) string {
	padding := strings.Repeat("x", 3000)
	lines := strings.Fields(table)
	lines[0] += ",a,b,c,d,e,f,g,h,i,j,note"
	for i := 1; i < len(lines); i++ {
		for column := range 10 {
			lines[i] += fmt.Sprint(",v", i%(column+2))
		}
		lines[i] += fmt.Sprintf(`,"%s`+"\n"+`%s,%s"`, padding, lines[i], padding)
	}
	return strings.Join(lines, "\n")
}

// rehearse makes the job long enough on this machine to take several faults, and returns its digest with none.
func (w *workload) rehearse(t *testing.T) string {
	if w.endless {
		return ""
	}
	enough, growth := shortestJob, 2
	for w.epochs = 1; ; w.epochs *= growth {
		r, started := newRig(t), time.Now()
		digest := w.check(r, w.epochs, w.start(r, w.epochs, []string{"--workers=1", "--ps=1"}))
		if w.python && w.epochs == 1 {
			// The time that interpreters take to start does not count, and makes each rehearsal costly.
			enough, growth = time.Since(started)+shortestJob, 8
		}
		if time.Since(started) > enough {
			t.Logf("each job has %d epochs", w.epochs)
			return digest
		}
	}
}

func TestChaos(t *testing.T) {
	t.Parallel()
	workloads := map[string]workload{
		"passes": programWorkload("passes", 0), "by hand": programWorkload("by-hand", 0), "rounds": programWorkload("passes", 4),
		"async trainer": trainerWorkload("async"), "sync trainer": trainerWorkload("sync"),
	}
	for name, w := range maps.Clone(workloads) {
		w.copies = true
		workloads[name+" with copies"] = w
	}
	workloads["async bundles"], workloads["sync bundles"] = bundledWorkload("async"), bundledWorkload("sync")
	copied := followingWorkload("async", false)
	copied.copies = true
	workloads["async stream"], workloads["sync stream"] = followingWorkload("async", false), followingWorkload("sync", false)
	workloads["async stream with copies"] = copied
	workloads["python passes"], workloads["python rounds"] = pythonProgramWorkload(0), pythonProgramWorkload(4)
	if *faults >= faultsForModules {
		workloads["async module"], workloads["sync module"] = moduleWorkload("async"), moduleWorkload("sync")
		workloads["module stream"] = followingWorkload("async", true)
	}
	all := &tally{counts: map[string]int{}, over: map[string]int{}, seenOver: map[string]int{}}
	t.Cleanup(func() {
		t.Logf("seed %d: %v", *chaosSeed, all)
		all.wantEachTransportSeen(t)
	})
	for i, name := range slices.Sorted(maps.Keys(workloads)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := workloads[name]
			if w.python {
				pythontest.Need(t)
			}
			want := w.rehearse(t)
			left := (*faults + len(workloads) - 1) / len(workloads)
			for n := 0; left > 0 && !t.Failed(); n++ {
				// A workload's jobs take turns at the transports, and neighbours in the list begin with different ones.
				over := transports[(i+n+int(*chaosSeed%2))%len(transports)]
				t.Run(fmt.Sprintf("job %d over %s", n, over.name), func(t *testing.T) {
					s := &storm{rig: newRig(t), workload: w, transport: over, tally: all}
					s.random = rand.New(rand.NewPCG(*chaosSeed, uint64(i)<<32+uint64(n)))
					if got := s.rage(min(left, faultsPerJob)); got != want {
						t.Errorf("the model is %s, and with one worker, one server and no faults it is %s", got, want)
					}
					left -= len(s.struck)
				})
			}
		})
	}
}

// tally counts the faults of all jobs by their kind.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
	total  int
	// By transport, over counts the faults that were tried, and seenOver those that came while a worker was seen to use it.
	over, seenOver map[string]int
}

func (t *tally) add(fault string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[fault]++
	t.total++
}

func (t *tally) addOver(transport string, seen bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.over[transport]++
	if seen {
		t.seenOver[transport]++
	}
}

func (t *tally) wantEachTransportSeen(test *testing.T) {
	for name, faults := range t.over {
		if faults >= faultsToSeeTransport && t.seenOver[name] < faults/10 {
			test.Errorf("a worker used %s at only %d of %d faults", name, t.seenOver[name], faults)
		}
	}
}

func (t *tally) String() string {
	return fmt.Sprintf("%d faults: %v; tried over %v, and with that in use %v", t.total, t.counts, t.over, t.seenOver)
}

// storm is the faults of one job. Its pauses are part of them, and wait for nothing.
type storm struct {
	*rig
	workload
	transport transport
	tally     *tally
	random    *rand.Rand
	run       *process
	struck    []string
	// frozen thaws each process in its time, unless the job is over by then.
	frozen sync.WaitGroup
	over   chan struct{}
}

// rage strikes at most so many faults, and returns the job's digest.
func (s *storm) rage(most int) string {
	s.over = make(chan struct{})
	defer s.frozen.Wait()
	defer close(s.over)
	defer func() {
		if s.t.Failed() {
			s.t.Logf("the faults were:\n%s", strings.Join(s.struck, "\n"))
		}
	}()
	s.begin()
	for len(s.struck) < most && s.run.running() {
		if s.scans && len(s.struck) < most/2 && s.awaitScan() {
			s.strike(" in a scan")
			continue
		}
		// Most faults hit a job that trains, and the others its recovery from the last.
		if len(s.struck) == 0 || s.random.IntN(3) > 0 {
			s.awaitRecovery()
		}
		time.Sleep(s.upTo(200 * time.Millisecond))
		s.strike("")
	}
	if s.endless {
		// A server that is still frozen could yet be lost, after the check has seen the whole stream and stops the job.
		s.frozen.Wait()
	}
	return s.check(s.rig, s.epochs, s.run)
}

func (s *storm) begin() {
	cluster := chaosCluster
	if s.copies {
		cluster = withDefaults([]string{"--ps=3", "--replicas=2"}, cluster...)
	}
	s.run = s.workload.start(s.rig, s.epochs, slices.Concat(cluster, s.transport.flags))
}

// resize does not wait for the partitions to move, so that later faults hit the moves.
func (s *storm) resize() {
	servers := 2 + s.random.IntN(3)
	s.rig.start("muster", "scale", s.out, fmt.Sprint("--ps=", servers), fmt.Sprint("--workers=", 2+s.random.IntN(3)))
	s.tally.add("resize")
	s.struck = append(s.struck, fmt.Sprintf("%s resize to %d servers", time.Now().Format(time.StampMilli), servers))
}

func (s *storm) upTo(most time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(most)))
}

func (s *storm) awaitRecovery() {
	since := time.Now()
	before, _ := job.ReadStatus(s.out)
	await(s.t, "the job to recover", func() bool {
		status, _ := job.ReadStatus(s.out)
		return !s.run.running() || status.Updated.After(since) && status.State == "running" &&
			len(pidsOf(status, roleCoordinator)) == 1 && len(pidsOf(status, roleServer)) >= 2 && len(pidsOf(status, roleWorker)) > 0 &&
			// Without this, most faults would hit interpreters that are starting.
			(!s.python || status.Progress.ExamplesApplied != before.Progress.ExamplesApplied)
	})
}

// awaitScan waits until a worker scans the training data, and returns false if the scan has ended instead.
func (s *storm) awaitScan() (scanning bool) {
	await(s.t, "the scan", func() bool {
		if !s.run.running() || strings.Contains(s.run.stdout(), "\ntrain: ") {
			return true
		}
		scanning = slices.ContainsFunc(s.victims(roleWorker), s.readsData)
		return scanning
	})
	return scanning
}

func (s *storm) readsData(pid int) bool {
	descriptors, _ := filepath.Glob(procPath(pid) + "/fd/*")
	return slices.ContainsFunc(descriptors, func(descriptor string) bool {
		path, _ := os.Readlink(descriptor)
		return filepath.Dir(path) == s.path("data")
	})
}

// victims finds a role's processes by their logs, so those that are still starting are among them.
func (s *storm) victims(role string) (pids []int) {
	if role == roleSupervisor {
		return []int{s.run.pid}
	}
	for _, pid := range descendants(s.run.pid) {
		log, _ := os.Readlink(procPath(pid) + "/fd/2")
		if strings.HasPrefix(filepath.Base(log), role) || role == roleInterpreter && stat(pid).PPID != s.run.pid {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (s *storm) usesTransport() bool {
	status, _ := job.ReadStatus(s.out)
	return slices.ContainsFunc(s.victims(roleWorker), func(pid int) bool { return s.transport.carries(pid, status) })
}

// checkTransport notes whether the job's transport is in use, and requires that a job over TCP has no shared memory.
func (s *storm) checkTransport() {
	s.tally.addOver(s.transport.name, s.usesTransport())
	if s.transport.name == overTCP.name && slices.ContainsFunc(descendants(s.run.pid), hasArena) {
		s.t.Error("a node of a job over TCP has shared memory")
	}
}

// strike picks a fault. when is added to its name.
func (s *storm) strike(when string) {
	s.checkTransport()
	if s.random.IntN(8) == 0 {
		s.resize()
		return
	}
	roles := []string{
		roleWorker, roleWorker, roleWorker, roleServer, roleServer, roleServer,
		roleCoordinator, roleCoordinator, roleCoordinator, roleSupervisor,
	}
	if s.python {
		roles = append(roles, slices.Repeat([]string{roleInterpreter}, 6)...)
	}
	kinds := []string{"kill", "kill", "kill", "pause", "freeze"}
	role, kind, which := roles[s.random.IntN(len(roles))], kinds[s.random.IntN(len(kinds))], s.random.IntN(1<<20)
	if role == roleServer && s.random.IntN(5) == 0 {
		kind = "drain"
	}
	// A pause should go unnoticed, and a freeze ends somewhere around the verdict on it.
	signal, lasts := syscall.SIGSTOP, s.upTo(chaosLostAfter/2)
	switch kind {
	case "kill":
		signal = syscall.SIGKILL
	case "drain":
		signal = syscall.SIGTERM
	case "freeze":
		lasts = chaosLostAfter/2 + s.upTo(2*chaosLostAfter)
	}
	victims, family := s.victims(role), descendants(s.run.pid)
	if len(victims) == 0 {
		return
	}
	pid := victims[which%len(victims)]
	if !trySignal(pid, signal) {
		return
	}
	s.tally.add(kind + " " + role + when)
	s.struck = append(s.struck, fmt.Sprintf("%s %s %s %d%s", time.Now().Format(time.StampMilli), kind, role, pid, when))
	if signal == syscall.SIGSTOP {
		s.frozen.Go(func() {
			select {
			case <-time.After(lasts):
				trySignal(pid, syscall.SIGCONT)
			case <-s.over:
			}
		})
	} else if role == roleSupervisor && s.run.exitCode() == 128+int(syscall.SIGKILL) {
		awaitGone(s.t, family...)
		s.begin()
	}
}
