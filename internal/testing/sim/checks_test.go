package sim

import (
	"errors"
	"slices"
	"strings"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/placement"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
	"github.com/muster/muster/internal/storage"
)

// promises is what the newest coordinator has been told is safe.
type promises struct {
	checkpoint string
	// onDamage is set if that checkpoint is a delta on one that was damaged while it was being taken.
	onDamage bool
	trials   int
	// deletable counts the events that some coordinator has said no restore will need.
	deletable int
	// started is set once a generation has got going. After that only a change of servers calls for a restore.
	started        bool
	serversChanged bool
}

func (w *world) promise(checkpoint string) {
	manifest, _ := storage.Read(ctx, w.store, checkpoint+"/manifest")
	w.promised.checkpoint, w.promised.onDamage = checkpoint, w.damaged != "" && strings.Contains(string(manifest), w.damaged)
}

// shards is the servers of a map, to be reached without taking a step.
func (c *coordinator) shards(m *pb.Map) shardtest.Cluster {
	cluster := shardtest.NewCluster(0, nil)
	cluster.IDs, cluster.Generation = idsOf(m), c.generation
	for place := range m.Servers {
		cluster.Shards = append(cluster.Shards, c.roster[place].address.Shard)
	}
	return cluster
}

func (c *coordinator) peekBy(m *pb.Map, ops ...shardtest.Op) error {
	if err := c.shards(m).Do(frame.Header{}, placement.Primaries(m), ops...); err != nil {
		return fault.From(err, fault.Node{Role: pb.RoleServer})
	}
	return nil
}

// peek reads as the program does, waiting for a partition that is changing hands.
func (c *coordinator) peek(ops ...shardtest.Op) error {
	for {
		by := c.view.placed
		err := c.peekBy(by, ops...)
		if !fault.HasReason(err, fault.Moved) && !errors.Is(err, fault.ErrUnavailable) && !c.manager.NeedsHeal() {
			return err
		}
		c.wait(func() bool { return c.view.placed != by || c.view.fatal != nil })
		if c.view.fatal != nil {
			return c.view.fatal
		}
	}
}

// serversStand reports whether the last map's servers are the processes that it names.
func (c *coordinator) serversStand() bool {
	for place, s := range c.manager.Map().Servers {
		if s.Id != 0 && c.roster[place].address.id != s.Id {
			return false
		}
	}
	return true
}

// checkEveryCopy makes each copy the primary in turn, and requires the right result and the same model of all.
func (w *world) checkEveryCopy(c *coordinator) (model []float32) {
	m := c.manager.Map()
	for turn := range max(w.replicas, 1) {
		m = placement.Draft(m, m.Version+1000)
		for _, p := range m.Partitions {
			p.Copies = append(p.Copies[1:], p.Copies[0])
		}
		c.shards(m).Each(ctx, func(place int) *pb.ControlRequest {
			if !placement.IsMember(m, place) {
				return nil
			}
			return &pb.ControlRequest{Op: &pb.ControlRequest_Place{Place: m}}
		})
		got := w.checkResult(c, m)
		if w.publishing {
			w.checkLastVersion(c, m)
		}
		if turn > 0 && !slices.Equal(got, model) {
			w.failf("one copy of the model is %v, and another %v", model, got)
		}
		model = got
	}
	return model
}

// checkRecovery requires that no more was rolled back than had to be.
func (w *world) checkRecovery(c *coordinator) {
	if !c.newest() {
		return
	}
	origin, p := c.manager.Origin, &w.promised
	trials, _ := c.manager.Load(keptKey)
	switch {
	case len(trials) < p.trials:
		w.failf("%s has %d of %d kept values", c.name, len(trials), p.trials)
	case origin.Intact:
	case p.started && !p.serversChanged && w.mode != byHand:
		w.failf("%s rolled back, though no server was lost", c.name)
	case origin.Checkpoint < p.checkpoint && p.checkpoint != w.damaged && !p.onDamage:
		w.failf("%s restored %q, though %s was committed", c.name, origin.Checkpoint, p.checkpoint)
	case origin.Checkpoint != "" && origin.Checkpoint == w.damaged:
		w.failf("%s restored %s, which is damaged", c.name, w.damaged)
	}
	p.started = true
}

// checkTwins requires that all partitions' saved twins are of the same epoch.
func (w *world) checkTwins(c *coordinator) {
	read := shardtest.Floats(frame.Lookup, c.tally, keys, make([]float32, len(keys)*columns))
	read.Saved = true
	if c.peek(read) != nil {
		return
	}
	var ages []int
	for row := range slices.Chunk(read.Values, 4*columns) {
		age := 0
		for epoch := range slices.Chunk(row, len(row)/epochs) {
			if slices.Max(epoch) > 0 {
				age++
			}
		}
		ages = append(ages, age)
	}
	if slices.Min(ages) != slices.Max(ages) {
		w.failf("%s finds twins saved after epochs %v", c.name, ages)
	}
}

// checkResult requires that every push counted once, and returns the model.
func (w *world) checkResult(c *coordinator, by *pb.Map) []float32 {
	tally, model := make([]float32, len(keys)*columns), make([]float32, len(keys)*modelWidth)
	count, scrap := []int64{0}, []int64{0}
	if err := c.peekBy(by, shardtest.Floats(frame.Pull, c.tally, keys, tally), shardtest.Floats(frame.Pull, c.model, keys, model),
		shardtest.Count(c.count, count), shardtest.Count(c.scrap, scrap)); err != nil {
		w.failf("the result cannot be read: %v", err)
	}
	for i, got := range tally {
		partition, column := i/columns, i%columns
		epoch, piece := column/pushesPerPiece/pieces, column/pushesPerPiece%pieces
		want := float32(c.amounts[epoch])
		if !w.following {
			want *= rateOf(piece)
		}
		if !slices.Contains(keysOf(column), keys[partition]) {
			want = 0
		}
		if got != want {
			w.failf("push %d of piece %d of epoch %d left %v in partition %d, not %v",
				column%pushesPerPiece, piece, epoch, got, partition, want)
		}
	}
	if count[0] != columns {
		w.failf("the counter is %d, not %d", count[0], columns)
	}
	if noted, found := c.manager.Load(c.key("scrap")); found && scrap[0] != int64(noted[0]) {
		w.failf("a counter went from %d to %d after its queue's error was returned", noted[0], scrap[0])
	}
	return model
}
