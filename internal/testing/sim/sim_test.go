package sim

import (
	"cmp"
	"flag"
	"fmt"
	"iter"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/testing/testkit"
)

// thinning divides the number of schedules. The race detector makes a schedule
// ten times slower, and only one coroutine runs at a time anyway.
var thinning = testkit.Size(1, 60)

var (
	schedules = flag.Uint64("schedules", 0, "how many random schedules to run, instead of the usual number")
	firstSeed = flag.Uint64("first", 0, "the first random schedule's seed")
	lenient   = flag.Bool("lenient", false, "judge by the parameters alone, and let the coordinator restart after any error")
	transport = flag.String("transport", "", "shared or tcp, for all schedules. Otherwise half of them take each")
	replay    = flag.String("replay", "", "run only this schedule, as a failure names it, and tell its story")
)

// feedSeeds is the first seed, and the first setup's number, of the schedules that follow a feed.
const feedSeeds = 3_000_000_000

// publishSeeds is the first seed of those that also publish versions.
const publishSeeds = 4_000_000_000

// calmModels is what rounds train with one worker, one server and no fault, by whether they follow a feed.
var calmModels = sync.OnceValue(func() map[bool][]float32 {
	models := map[bool][]float32{}
	for _, following := range []bool{false, true} {
		w := &world{random: rand.New(rand.NewPCG(0, 0))}
		w.setup = setup{mode: byRounds, servers: 1, workerCount: 1, slots: 1, following: following}
		models[following] = w.run(nil, nil)
		if w.failure != nil {
			panic(w.failure)
		}
	}
	return models
})

func randomSchedule(seed uint64) (*world, []strike) {
	w := &world{random: rand.New(rand.NewPCG(seed, 1))}
	w.setup = setup{
		mode: mode(seed % uint64(modes)), servers: pick(w, []int{1, 2, 2, 2, 3, partitions + 1}),
		workerCount: 1 + w.random.IntN(3), slots: 1 + w.random.IntN(2),
		keep: 1 + w.random.IntN(2), checkpointEvery: pick(w, []int{0, 30, 100, 100, 400}), badPercent: pick(w, []int{0, 1, 1, 5}),
		shortClosures: w.chance(30), grouped: w.chance(30), saving: w.chance(50), rerun: w.chance(30),
	}
	w.replicas = pick(w, []int{1, 1, 2, 2, 2, 3})
	// A partition here has one row of each table, so under the usual 50% few that changed would write a delta.
	w.deltas = []recovery.Deltas{{From: 1, Percent: 1000}, {From: 1, Percent: 90}, {From: 1}, {}}[seed/uint64(modes)%4]
	w.gossip, w.sharedMemory = w.chance(80), w.chance(50)
	w.rerunWhole = w.mode == byPasses && w.chance(20)
	if seed >= feedSeeds {
		w.mode, w.following, w.idles = mode(seed%2), true, w.chance(30)
	}
	if seed >= publishSeeds {
		w.publishing, w.damagesVersions = true, w.chance(25)
	}
	// Each schedule leaves some kinds of fault out, so that the rest meet each other more often.
	likely := []faultKind{pick(w, faultKinds)}
	for _, m := range faultKinds {
		if w.chance(60) {
			likely = append(likely, slices.Repeat([]faultKind{m}, m.weight)...)
		}
	}
	var strikes []strike
	for step, n := 0, 1+w.random.IntN(8); len(strikes) < n; {
		// Short gaps put a fault into the recovery from the last.
		step += w.random.IntN(pick(w, []int{10, 60, 60, 400}))
		if len(strikes) == 0 {
			step += w.random.IntN(200 * w.servers)
		}
		strikes = append(strikes, strike{step, pick(w, likely)})
	}
	return w, strikes
}

// parse reads a schedule's name: a seed, or a setup's number and faults, as in 1,kill-server@200.
// The first setups have one copy of each partition, and the next as many have two.
func parse(name string) (*world, []strike, error) {
	parts := strings.Split(name, ",")
	seed, err := strconv.ParseUint(parts[0], 10, 64)
	if err != nil || len(parts) == 1 {
		w, strikes := randomSchedule(seed)
		return w, strikes, err
	}
	var strikes []strike
	for _, part := range parts[1:] {
		kind, at, _ := strings.Cut(part, "@")
		step, err := strconv.Atoi(at)
		i := slices.IndexFunc(faultKinds, func(m faultKind) bool { return m.name == kind })
		if err != nil || i < 0 {
			return nil, nil, fmt.Errorf("%q is not a fault at a step", part)
		}
		strikes = append(strikes, strike{step, faultKinds[i]})
	}
	fixed := setup{mode: mode(seed % uint64(modes)), servers: 2, workerCount: 2, slots: 2, keep: 2, checkpointEvery: 100, saving: true}
	// The parity of the last fault's step takes turns evenly, whatever the stride of the steps.
	fixed.gossip, fixed.sharedMemory = true, bits.OnesCount(uint(strikes[len(strikes)-1].step))%2 == 0
	fixed.replicas = 1 + int(seed/uint64(modes))
	if seed >= feedSeeds {
		fixed.mode, fixed.following, fixed.replicas = mode(seed%2), true, 1
	}
	fixed.deltas = recovery.Deltas{From: 1, Percent: 1000}
	return &world{setup: fixed, random: rand.New(rand.NewPCG(seed, 2))}, strikes, nil
}

func simulate(t *testing.T, name string, story func(string)) *world {
	t.Helper()
	return simulateOver(t, *transport, name, story)
}

func simulateOver(t *testing.T, transport, name string, story func(string)) *world {
	t.Helper()
	w, strikes, err := parse(name)
	if err != nil {
		t.Fatal(err)
	}
	if transport != "" {
		w.sharedMemory = transport == "shared"
	}
	w.story = story
	if *replay != "" {
		story(fmt.Sprintf("%v, %+v", w.mode, w.setup))
	}
	w.run(strikes, calmModels()[w.following])
	if w.failure != nil {
		const replayIt = "replay it with: go test ./internal/testing/sim -v -transport=%[3]s -replay %[1]s"
		t.Fatalf("schedule %s: %v\n"+replayIt, name, w.failure, transport)
	}
	return w
}

func simulateAll(t *testing.T, names iter.Seq[string]) {
	t.Parallel()
	var count, longest, faults, restarts int
	for name := range names {
		w := simulate(t, name, nil)
		count, longest, faults, restarts = count+1, max(longest, w.steps), faults+w.struck, restarts+len(w.coordinators)-1
	}
	t.Logf("%d schedules of up to %d steps, %d faults, %d restarts", count, longest, faults, restarts)
}

func TestMain(m *testing.M) {
	flag.Parse()
	if !slices.Contains([]string{"", "shared", "tcp"}, *transport) {
		panic("-transport is shared or tcp")
	}
	if *replay != "" {
		_ = flag.Set("test.run", "TestReplay")
	}
	m.Run()
}

func TestReplay(t *testing.T) {
	if *replay != "" {
		simulate(t, *replay, func(line string) { fmt.Fprintln(t.Output(), line) })
		return
	}
	// How payloads travel decides nothing, so a seed tells one story over both.
	var requests, forwards int
	for seed := range testkit.Size(30, 5) {
		var stories [2][]string
		shared := simulateOver(t, "shared", strconv.Itoa(seed), func(line string) { stories[0] = append(stories[0], line) })
		streamed := simulateOver(t, "tcp", strconv.Itoa(seed), func(line string) { stories[1] = append(stories[1], line) })
		if !slices.Equal(stories[0], stories[1]) {
			t.Errorf("seed %d does not repeat itself", seed)
		}
		if streamed.sharedRequests+streamed.sharedForwards > 0 {
			t.Errorf("seed %d used shared memory over TCP", seed)
		}
		requests, forwards = requests+shared.sharedRequests, forwards+shared.sharedForwards
	}
	if requests == 0 || forwards == 0 {
		t.Errorf("%d requests and %d forwards lay in shared memory, want some of each", requests, forwards)
	}
}

func TestRandomSchedules(t *testing.T) {
	count := cmp.Or(*schedules, uint64(3000/thinning))
	simulateAll(t, func(yield func(string) bool) {
		for seed := *firstSeed; seed < *firstSeed+count && yield(strconv.FormatUint(seed, 10)); {
			seed++
		}
	})
}

func TestRandomSchedulesOfAFeed(t *testing.T) {
	count := cmp.Or(*schedules, uint64(1000/thinning))
	simulateAll(t, func(yield func(string) bool) {
		for seed := *firstSeed; seed < *firstSeed+count && yield(strconv.FormatUint(feedSeeds+seed, 10)); {
			seed++
		}
	})
}

func TestRandomSchedulesThatPublish(t *testing.T) {
	count := cmp.Or(*schedules, uint64(240/thinning))
	simulateAll(t, func(yield func(string) bool) {
		for seed := *firstSeed; seed < *firstSeed+count && yield(strconv.FormatUint(publishSeeds+seed, 10)); {
			seed++
		}
	})
}

func TestAFeedsCoordinatorCrashesAndFreezesAtEveryStep(t *testing.T) {
	simulateAll(t, func(yield func(string) bool) {
		for _, setup := range []string{fmt.Sprint(feedSeeds), fmt.Sprint(feedSeeds + 1)} {
			for step, steps := 1, stepsOf(t, setup); step <= steps; step += thinning {
				for _, fault := range faultKinds[:2] {
					if !yield(fmt.Sprintf("%s,%s@%d", setup, fault.name, step)) {
						return
					}
				}
			}
		}
	})
}

// stepsOf returns how long a schedule is until a fault that comes too late to strike.
func stepsOf(t *testing.T, schedule string) int {
	return simulate(t, fmt.Sprintf("%s,kill-worker@%d", schedule, maxSteps), nil).steps
}

func TestEveryRoleCrashesAndFreezesAtEveryStep(t *testing.T) {
	simulateAll(t, func(yield func(string) bool) {
		for m := range modes {
			for step, steps := 1, stepsOf(t, strconv.Itoa(int(m))); step <= steps; step += thinning {
				for _, fault := range faultKinds[:7] {
					if !yield(fmt.Sprintf("%d,%s@%d", m, fault.name, step)) {
						return
					}
				}
			}
		}
	})
}

func TestTheCoordinatorCrashesAndFreezesAtEveryStepOfARestore(t *testing.T) {
	simulateAll(t, func(yield func(string) bool) {
		for m := range modes {
			loss := stepsOf(t, strconv.Itoa(int(m))) * 3 / 4
			first := fmt.Sprintf("%d,kill-server@%d", m, loss)
			for step, steps := loss, stepsOf(t, first); step <= steps; step += thinning {
				for _, fault := range faultKinds[:2] {
					if !yield(fmt.Sprintf("%s,%s@%d", first, fault.name, step)) {
						return
					}
				}
			}
		}
	})
}

func TestWithTwoCopiesAServerCanDieAtEveryStepWithNoRestart(t *testing.T) {
	t.Parallel()
	survived := 0
	for setup := int(modes); setup < 2*int(modes); setup++ {
		for step, steps := 1, stepsOf(t, strconv.Itoa(setup)); step <= steps; step += 2 * thinning {
			for _, fault := range []string{"kill-server", "freeze-server", "cut-server"} {
				name := fmt.Sprintf("%d,%s@%d", setup, fault, step)
				// A server that dies before the job has started, or after it has ended, has nothing to take over from it.
				if first := simulate(t, name, nil).coordinators[0]; first.manager != nil && first.view.fatal != nil {
					t.Fatalf("schedule %s lost parameters", name)
				} else if first.losses > 0 {
					survived++
				}
			}
		}
	}
	if survived == 0 {
		t.Error("no server was lost")
	}
}

func TestEveryRoleCrashesAtEveryStepOfAMove(t *testing.T) {
	simulateAll(t, func(yield func(string) bool) {
		for setup := range 2 * int(modes) {
			start := stepsOf(t, strconv.Itoa(setup)) / 3
			first := fmt.Sprintf("%d,add-server@%d,drain-server@%d", setup, start, start)
			for step := start; step <= start+400; step += 3 * thinning {
				for _, fault := range faultKinds[:3] {
					if !yield(fmt.Sprintf("%s,%s@%d", first, fault.name, step)) {
						return
					}
				}
			}
		}
	})
}
