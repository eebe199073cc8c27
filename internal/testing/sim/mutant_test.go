package sim

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// mutant disables one safeguard. In its new text, ON is true when this mutant is the one being run.
type mutant struct{ name, file, old, new string }

var mutants = []mutant{
	{"no ledger", "pserver/shard/partition.go", "p.ledger.Add(h.Name()); !isNew {", "p.ledger.Add(h.Name()); !isNew && !ON {"},
	{"no generation check", "pserver/shard/shard.go", "if generation == s.generation {", "if generation == s.generation || ON {"},
	{
		"no lineage check", "coord/recovery/recover.go", ".Summary.GetLineage() != s.lineage {",
		".Summary.GetLineage() != s.lineage && !ON {",
	},
	{
		"trimmed closures are not skipped", "params/ledger/ledger.go", "if e.finished.Has(name.Seq) {",
		"if e.finished.Has(name.Seq) && !ON {",
	},
	{
		"the ledger is not restored", "pserver/shard/checkpoint.go", "p.ledger = ledger.Import(head.Streams)",
		"if !ON { p.ledger = ledger.Import(head.Streams) }",
	},
	{
		"progress is what any partition has trimmed", "params/ledger/progress.go", "m.Finished = Ranges(m.Finished).Intersect(s.Finished)",
		"if ON { (*Ranges)(&m.Finished).Merge(slices.Clone(s.Finished)) } else { m.Finished = Ranges(m.Finished).Intersect(s.Finished) }",
	},
	{"failed closures count as finished", "coord/sched/queue.go", "(err == nil || t.Era != 0)", "(err == nil || t.Era != 0 || ON)"},
	{"errors do not wait for the fence", "coord/sched/queue.go", "return s.tidied >= q.fence", "return s.tidied >= q.fence || ON"},
	{
		"pushes by hand do not force a restore", "coord/recovery/recover.go", "|| pushedSince(found, s.cleanEra)",
		"|| !ON && pushedSince(found, s.cleanEra)",
	},
	{
		"pushes by hand during a checkpoint are missed", "coord/recovery/checkpoint.go", "\n\tif pushedSince(replies, era) {",
		"\n\tif pushedSince(replies, era) && !ON {",
	},
	{
		"a restore keeps the newest values", "coord/recovery/recover.go", "if left.State.Values, err = s.rollBack(ctx); err != nil {",
		"newest := left.State.Values; if left.State.Values, err = s.rollBack(ctx); ON { left.State.Values = newest }; if err != nil {",
	},
	{
		"a restore drops kept values", "coord/recovery/recover.go", "s.lineage, s.adopted = s.Folder.Generation, false",
		"if s.lineage, s.adopted = s.Folder.Generation, false; ON { left.State.Kept = nil }",
	},
	{
		"values are stored during a checkpoint", "coord/recovery/state.go", "return s.exclusively(ctx, func",
		"exclusively := s.exclusively;" +
			"if ON { exclusively = func(ctx context.Context, f func(context.Context) error) error { return f(ctx) } };" +
			"return exclusively(ctx, func",
	},
	{
		"all generations write one state", "coord/records/folder.go", `return fmt.Sprintf("%s/%s-%08d", records, kind, generation)`,
		`if ON && kind == state { generation = 0 }; return fmt.Sprintf("%s/%s-%08d", records, kind, generation)`,
	},
	{
		"a replaced generation goes on pruning", "coord/records/checkpoints.go", "superseded || err != nil {",
		"superseded && !ON || err != nil {",
	},
	{"a half-done commit is left", "coord/recovery/recover.go", "commit != nil &&", "commit != nil && !ON &&"},
	{
		"a half-done save is left", "coord/recovery/save.go", "state.Values = state.Values[:last]",
		"if state.Values = state.Values[:last]; ON { return nil }",
	},
	{
		"a round is summed in any order", "pserver/shard/partition.go", "return cmp.Or(cmp.Compare(a.Seq, b.Seq)",
		"if ON { return 0 }; return cmp.Or(cmp.Compare(a.Seq, b.Seq)",
	},
	{
		"a push is acknowledged before its copies have it", "pserver/shard/shard.go", "pending.include(follower)",
		"if !ON { pending.include(follower) }",
	},
	{
		"a forward that is repeated is applied again", "pserver/shard/inbox.go", "if f.Number != in.heard+1 {",
		"if ON && f.Number == in.heard { in.heard-- }; if f.Number != in.heard+1 {",
	},
	{
		"a copy holds a forward's values without copying them", "pserver/shard/partition.go", "	round[name] = kept\n",
		"if ON && p.follows { kept[0].Values = ops[0].Values }; round[name] = kept\n",
	},
	{
		"a primary holds a request's keys without copying them", "pserver/shard/partition.go", "IDs: slices.Clone(op.IDs)",
		"IDs: map[bool][]uint64{false: slices.Clone(op.IDs), true: op.IDs}[ON && len(p.followers) > 0]",
	},
	{
		"a region is handed out twice", "compute/shm/arena.go", "for place < len(a.used) && ",
		"for !ON && place < len(a.used) && ",
	},
	{
		"a forward's region is freed when it is sent", "pserver/shard/outbox.go", "if forward.At != 0 {",
		"if forward.At != 0 { if ON { b.region.Free() }",
	},
	{
		"a forward is resent from the old stream's arena", "pserver/shard/outbox.go", "if b.region.At != 0 || b.buffer != nil {",
		"if b.region.At != 0 && !ON || b.buffer != nil {",
	},
	{"a forward takes pushes after it was sent", "pserver/shard/outbox.go", "if b == o.open {", "if b == o.open && !ON {"},
	{"a promotion drops the backlog", "pserver/shard/map.go", "p.catchUp()", "if !ON { p.catchUp() }"},
	{"a save overtakes the backlog", "pserver/shard/shard.go", "p.catchUp()", "if !ON { p.catchUp() }"},
	{
		"a replaced server is acknowledged", "pserver/shard/inbox.go", `return errMoved("the sender is not in this server's map")`,
		`if ON { return nil }; return errMoved("the sender is not in this server's map")`,
	},
	{
		"a partition is not sealed before it changes hands", "pserver/shard/map.go", "p.sealed = p.sealed || h.Seal",
		"p.sealed = p.sealed || h.Seal && !ON",
	},
	{
		"a move leaves a round's pushes behind", "pserver/shard/map.go", "for stream, round := range p.held {",
		"for stream, round := range p.held { if ON { break }",
	},
	{
		"a map is not stored", "coord/records/folder.go", "return write(ctx, f.store, recordName(placed, f.Generation), m)",
		"if ON { return nil }; return write(ctx, f.store, recordName(placed, f.Generation), m)",
	},
	{
		"late control requests are obeyed", "pserver/shard/control.go", "|| last.serial < request.Serial {",
		"|| last.serial < request.Serial || ON {",
	},
	{"a rumour overrules a heartbeat", "coord/liveness/detector.go", "if beats <= silentIfDead {", "if beats <= silentIfDead && !ON {"},
	{
		"one worker's bad link loses the server", "coord/liveness/links.go", "len(cut) == c.ready {",
		"len(cut) == c.ready || ON && len(cut) > 0 {",
	},
}

// feedMutants are looked for in the schedules that follow a feed.
var feedMutants = []mutant{
	{
		"a piece is offered before it is stored", "coord/recovery/feed.go", "if f.broken = f.store(ctx, entry); f.broken != nil {",
		"if ON { f.add(entry.Pieces); stored := f.store(ctx, &pb.FeedEntry{Change: change, Pieces: entry.Pieces}); " +
			"f.broken = stored; entry.Pieces = nil } else { f.broken = f.store(ctx, entry) }; if f.broken != nil {",
	},
	{
		"the newest checkpoint alone covers a piece", "coord/recovery/feed_cover.go", "f.forget(covered)",
		"if ON { covered = s.footprints[s.checkpoints[len(s.checkpoints)-1]].covers(f.stream) }; f.forget(covered)",
	},
	{
		"a replaced generation goes on covering", "coord/recovery/feed_cover.go", "superseded || err != nil {",
		"superseded && !ON || err != nil {",
	},
	{
		"a round runs on into a later append", "coord/recovery/feed.go", "!f.pieces[end-1-f.first].Last {",
		"(!f.pieces[end-1-f.first].Last || ON && end < f.stored()) {",
	},
}

// publishMutants are looked for in the schedules that publish.
var publishMutants = []mutant{
	{
		"a failed cut's keys are forgotten",
		"pserver/shard/publish.go",
		"earlier = p.published.taken",
		"if !ON { earlier = p.published.taken }",
	},
	{
		"evictions are not published", "params/variable/journal.go", "if j.touched != nil && j.touched.Find(",
		"if !ON && j.touched != nil && j.touched.Find(",
	},
	{
		"a full copy passes for that of its end", "coord/publish/copy.go", "p.copied = &fullCopy{",
		"if ON { latest = p.latest() }; p.copied = &fullCopy{",
	},
	{"the files of an open cut are pruned", "coord/publish/prune.go", "|| open[cut])", "|| open[cut] && !ON)"},
	{"damage does not end a chain", "coord/publish/prune.go", "p.abandon(chain[0].Chain)", "if !ON { p.abandon(chain[0].Chain) }"},
	{"a replaced generation goes on publishing", "coord/publish/publisher.go", "if superseded {", "if superseded && !ON {"},
}

// firstSeeds starts the search for the rarest where it last succeeded. If that goes stale, the search only takes longer.
var firstSeeds = map[string]int{
	"a map is not stored": 118, "one worker's bad link loses the server": 460, "a replaced generation goes on covering": 892,
	"no lineage check": 3614, "progress is what any partition has trimmed": 1128, "values are stored during a checkpoint": 4632,
	"all generations write one state": 240, "a replaced generation goes on pruning": 8349, "a half-done commit is left": 5539,
	"a half-done save is left": 3121, "a replaced server is acknowledged": 2204, "a partition is not sealed before it changes hands": 4608,
	"the newest checkpoint alone covers a piece": 994,
}

// buildMutants compiles this package's tests over copies of the code that hold every
// mutant. The variable MUTANT picks one when they run, so that one build serves for all.
func buildMutants(t *testing.T) (binary string) {
	dir, sources := t.TempDir(), map[string]string{}
	for _, m := range slices.Concat(mutants, feedMutants, publishMutants) {
		path, err := filepath.Abs(filepath.Join("..", "..", m.file))
		if err != nil {
			t.Fatal(err)
		}
		if sources[path] == "" {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			sources[path] = string(text)
		}
		if strings.Count(sources[path], m.old) != 1 {
			t.Fatalf("%s no longer has %q once: bring the mutant %q up to date", m.file, m.old, m.name)
		}
		sources[path] = strings.Replace(sources[path], m.old, strings.ReplaceAll(m.new, "ON", fmt.Sprintf("(mutant == %q)", m.name)), 1)
		pkg := filepath.Dir(path)
		sources[filepath.Join(pkg, "mutant.go")] = "package " + filepath.Base(pkg) + `; import "os"; var mutant = os.Getenv("MUTANT")`
	}
	write := func(name string, data []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o644); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	replace := map[string]string{}
	for path, text := range sources {
		replace[path] = write(fmt.Sprint(len(replace), ".go"), []byte(text))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	if err != nil {
		t.Fatal(err)
	}
	binary = filepath.Join(dir, "sim.test")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", write("overlay.json", overlay), "-o", binary)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return binary
}

var verdict = regexp.MustCompile(`schedule (\d+): .*\n\s*replay it with: .* -replay \d+`)

func TestMutantsAreCaught(t *testing.T) {
	if thinning > 1 {
		t.Skip("the mutants are built without the race detector, so this would only repeat the plain run")
	}
	t.Parallel()
	binary := buildMutants(t)
	run := func(mutant string, args ...string) ([]byte, error) {
		command := exec.CommandContext(t.Context(), binary, args...)
		command.Env = append(os.Environ(), "MUTANT="+mutant)
		return command.CombinedOutput()
	}
	if output, err := run("", "-test.run=TestRandomSchedules", "-schedules=100"); err != nil {
		t.Fatalf("the copies fail with no mutant: %v\n%s", err, output)
	}
	for i, m := range slices.Concat(mutants, feedMutants, publishMutants) {
		test := "-test.run=TestRandomSchedules$"
		if i >= len(mutants) {
			test = "-test.run=TestRandomSchedulesOfAFeed"
		}
		if i >= len(mutants)+len(feedMutants) {
			test = "-test.run=TestRandomSchedulesThatPublish"
		}
		// A stray error would give most of them away. It proves more that the result is wrong.
		first := fmt.Sprint("-first=", firstSeeds[m.name])
		output, err := run(m.name, "-lenient", test, "-schedules=30000", first)
		caught := verdict.FindSubmatch(output)
		if err == nil || caught == nil {
			t.Errorf("%s: not caught: %v\n%s", m.name, err, output)
			continue
		}
		t.Logf("%s: %s", m.name, strings.SplitN(string(caught[0]), "\n", 2)[0])
		if output, err := run(m.name, "-lenient", "-replay", string(caught[1])); err == nil {
			t.Errorf("%s: the replay passes\n%s", m.name, output)
		}
	}
}
