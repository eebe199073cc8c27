package sim

import (
	"context"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/coord/publish"
	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/versions"
)

// churnKeys has a few keys of each partition. A push goes to one of each, in turn, so the others are evicted and come back.
var churnKeys = func() (found [partitions][]uint64) {
	for key := uint64(1); slices.ContainsFunc(found[:], func(some []uint64) bool { return len(some) < 4 }); key++ {
		if some := &found[partitionOf(key)]; len(*some) < 4 {
			*some = append(*some, key)
		}
	}
	return found
}()

func partitionOf(key uint64) int { return compute.Partition(compute.HashKey(key), partitions) }

// shapes are those of the published variables: tally, churn, and the dense variable total.
var shapes = []versions.Variable{{Table: true, Size: columns}, {Table: true, Size: 1}, {Size: 1}}

// weights has each published variable's rows by key. The dense variable has the key 0. No row is all zeros.
type weights [3]map[uint64][]float32

func newWeights() weights { return weights{{}, {}, {}} }

func (s weights) apply(b versions.Block) error {
	for _, key := range b.Evicted {
		delete(s[b.Variable], key)
	}
	keys := b.Keys
	if !shapes[b.Variable].Table {
		keys = []uint64{0}
	}
	for i, key := range keys {
		s[b.Variable][key] = slices.Clone(b.Values[i*shapes[b.Variable].Size:][:shapes[b.Variable].Size])
	}
	return nil
}

func (s weights) equal(other weights) bool {
	return slices.EqualFunc(s[:], other[:], func(a, b map[uint64][]float32) bool { return maps.EqualFunc(a, b, slices.Equal) })
}

// versioned is what the world knows of the versions that were committed.
type versioned struct {
	// highest is the one with the highest number, and held has its weights unless it could not be opened.
	highest *versions.Manifest
	held    *weights
	// damagedUpTo is the latest chain in which a file may have been damaged on purpose.
	damagedUpTo int64
}

func (c *coordinator) declarePublished() (err error) {
	sgd := &pb.Optimizer{Kind: pb.Optimizer_SGD, Rate: 1}
	churn := &pb.Variable{Name: "churn", Group: c.group, Kind: pb.Variable_TABLE, Size: 1, Optimizer: sgd, MaxAge: 1}
	if c.churn, err = c.manager.Declare(ctx, churn); err != nil {
		return err
	}
	c.total, err = c.manager.Declare(ctx, &pb.Variable{Name: "total", Group: c.group, Kind: pb.Variable_DENSE, Size: 1, Optimizer: sgd})
	return err
}

// publishedOps are a push's part for the variables that only publishing needs. They reach the partitions of the rows given.
func (c *coordinator) publishedOps(column int, rows []uint64) []shardtest.Op {
	if !c.world.publishing {
		return nil
	}
	var ids []uint64
	for _, key := range rows {
		ids = append(ids, churnKeys[partitionOf(key)][column/2%4])
	}
	gradients := slices.Repeat([]float32{-float32(column + 1)}, len(ids))
	return []shardtest.Op{shardtest.Floats(frame.Push, c.churn, ids, gradients), shardtest.Floats(frame.Push, c.total, nil, []float32{-1})}
}

// peekPublished returns what the servers hold, without taking a step. It reports false if they cannot all be read just now.
func (c *coordinator) peekPublished(by *pb.Map) (_ weights, examples int64, read bool) {
	blocks := []versions.Block{{Variable: 0, Keys: keys}, {Variable: 1, Keys: slices.Concat(churnKeys[:]...)}, {Variable: 2}}
	count := []int64{0}
	ops := []shardtest.Op{shardtest.Count(c.count, count)}
	for i, v := range []*pb.Variable{c.tally, c.churn, c.total} {
		blocks[i].Values = make([]float32, max(len(blocks[i].Keys), 1)*shapes[i].Size)
		ops = append(ops, shardtest.Floats(frame.Lookup, v, blocks[i].Keys, blocks[i].Values))
	}
	if c.peekBy(by, ops...) != nil {
		return weights{}, 0, false
	}
	held := newWeights()
	for i, b := range blocks {
		_ = held.apply(b)
		maps.DeleteFunc(held[i], func(_ uint64, row []float32) bool { return shapes[i].Table && slices.Max(row) == 0 })
	}
	return held, count[0], true
}

// publisher runs a publish.Publisher the way package coord does.
type publisher struct {
	*coordinator
	*publish.Publisher
	tending lock
	// trained is set after the last push, and done once a version has followed that.
	trained, done bool
}

// followAndPublish returns once the last push has been published.
func (c *coordinator) followAndPublish() error {
	if err := c.declarePublished(); err != nil {
		return err
	}
	w := c.world
	p := &publisher{coordinator: c, tending: lock{owner: c.process}, Publisher: publish.New(publish.Config{
		Folder: c.manager.Folder, Store: w.storeOf(c.process), Servers: c, Map: c.manager.Map, Chains: publish.Chains{Shortest: 2},
		Variables: []uint64{c.tally.Id, c.churn.Id, c.total.Id},
		Attached:  []publish.Attachment{{Name: "model-" + strings.Repeat("0", 32) + ".json", Content: []byte("{}")}},
		Stat: func(ctx context.Context, name string) (storage.Info, error) {
			content, err := storage.Read(ctx, w.store, name)
			return storage.Info{Size: int64(len(content)), Revision: int64(crc32.ChecksumIEEE(content))}, err
		},
	})}
	p.keep(40, p.cut)
	p.keep(40, func() error { return p.Copy(ctx) })
	p.keep(300, p.tend)
	if err := c.follow(); err != nil {
		return err
	}
	p.trained = true
	c.wait(func() bool { return p.done || c.view.fatal != nil })
	if !p.done {
		return c.view.fatal
	}
	return nil
}

// keep does some work again and again.
func (p *publisher) keep(pause int, work func() error) {
	p.spawn(func() {
		for !p.done && p.view.fatal == nil {
			p.sleep(1 + p.world.random.IntN(pause))
			err := work()
			if fault.HasReason(err, fault.Fenced) {
				p.quit(err)
			}
			if !publish.Passing(err) {
				p.expect(err)
			}
		}
	})
}

func (p *publisher) tend() (err error) {
	p.tending.hold(func() {
		var damage error
		damage, err = p.Tend(ctx, time.UnixMilli(int64(p.world.now-20)))
		if damage != nil && p.world.versioned.damagedUpTo == 0 && p.newest() {
			p.world.failf("%s finds damage that no fault did: %v", p.name, damage)
		}
	})
	return err
}

func (p *publisher) cut() error {
	w, last := p.world, p.trained
	if last && w.versioned.damagedUpTo > 0 {
		if err := p.tend(); err != nil {
			return err
		}
	}
	by := p.manager.Map()
	before, examples, read := p.peekPublished(by)
	if !read {
		return nil
	}
	m, err := p.Publish(ctx, time.UnixMilli(int64(w.now)), examples)
	w.tell(p.process, "publishes %+v: %v", m, err)
	if err != nil {
		return err
	}
	if after, _, read := p.peekPublished(by); read && by == p.manager.Map() && p.newest() && w.versioned.held != nil {
		w.checkBetween(before, *w.versioned.held, after)
	}
	if m != nil && !last && w.damagesVersions && w.chance(15) {
		w.damageVersion(m)
	}
	p.done = last
	return nil
}

func (w *world) damageVersion(m *versions.Manifest) {
	name := pick(w, m.Files()).Path()
	if w.chance(30) {
		name = versions.Path(m.Number)
	}
	w.versioned.damagedUpTo = max(w.versioned.damagedUpTo, m.Chain)
	if name == m.Attached[0].Path() {
		// Every chain shares this file.
		w.versioned.damagedUpTo = 1 << 40
	}
	w.tell(w.supervisor, "damages %s", name)
	content, err := storage.Read(ctx, w.store, name)
	if err != nil || w.chance(50) {
		_ = w.store.Delete(ctx, name)
		return
	}
	content[len(content)/2] ^= 1
	_ = storage.Write(ctx, w.store, name, content)
}

// checkBetween requires that the latest version has every push from before its attempt began, and none but those from before it ended.
// A partition that had no push meanwhile must be in it to the bit.
func (w *world) checkBetween(before, got, after weights) {
	rowOf := func(s weights, key uint64) []float32 {
		return append(slices.Clone(s[0][key]), make([]float32, columns)...)[:columns]
	}
	for partition, key := range keys {
		least, row, most := rowOf(before, key), rowOf(got, key), rowOf(after, key)
		for i := range row {
			if row[i] != least[i] && row[i] != most[i] {
				w.failf("the latest version has %v in partition %d, which went from %v to %v", row, partition, least, most)
			}
		}
		for _, id := range churnKeys[partition] {
			if slices.Equal(least, most) && !slices.Equal(got[1][id], before[1][id]) {
				w.failf("version %d has %v for key %d, and its server %v", w.versioned.highest.Number, got[1][id], id, before[1][id])
			}
		}
	}
	if total := got[2][0][0]; total < before[2][0][0] || total > after[2][0][0] {
		w.failf("version %d has a total of %v, which went from %v to %v", w.versioned.highest.Number, total, before[2][0], after[2][0])
	}
}

// watchedVersions checks each manifest at the moment when it appears.
type watchedVersions struct {
	storage.Store
	world *world
}

func (s watchedVersions) Create(ctx context.Context, name string, data []byte) error {
	err := s.Store.Create(ctx, name, data)
	if number := versions.Numbers([]string{name}); err == nil && number != nil {
		s.world.checkVersion(number[0])
	}
	return err
}

func (w *world) fold(number int64) (*versions.Manifest, *weights, error) {
	m, err := versions.Read(ctx, w.store, number)
	if err != nil {
		return nil, nil, err
	}
	held := newWeights()
	chain, err := versions.Chain(ctx, w.store, m)
	if err == nil {
		err = versions.Fold(ctx, w.store, m, chain, shapes, held.apply)
	}
	if err != nil {
		return m, nil, err
	}
	return m, &held, nil
}

func generationOf(m *versions.Manifest) uint64 {
	generation, _, _ := versions.CutOf(versions.File{Name: versions.RowsName(m.Cut, 0)}.Path())
	return generation
}

// checkVersion requires that a new version outranks none of a later generation, that it can be opened, and that a reader which
// applies its changes gets the same weights as one which opens it.
func (w *world) checkVersion(number int64) {
	m, held, err := w.fold(number)
	newest, _ := records.Latest(ctx, w.store)
	was := w.versioned
	switch {
	case was.highest != nil && number <= was.highest.Number:
		if generationOf(m) == newest && generationOf(was.highest) == newest && was.damagedUpTo == 0 {
			w.failf("version %d comes after version %d", number, was.highest.Number)
		}
		if generationOf(m) <= generationOf(was.highest) && generationOf(m) != newest {
			return
		}
	case was.highest != nil && generationOf(m) < generationOf(was.highest) && was.damagedUpTo == 0:
		w.failf("version %d of cut %s outranks that of cut %s", number, m.Cut, was.highest.Cut)
	}
	w.versioned.highest, w.versioned.held = m, held
	if err != nil && generationOf(m) == newest && m.Chain > was.damagedUpTo {
		w.failf("version %d cannot be opened: %v", number, err)
	}
	if err != nil || was.held == nil || !m.Follows(was.highest) {
		return
	}
	for _, file := range m.Changes {
		if err := file.Blocks(ctx, w.store, shapes, was.held.apply); err != nil {
			w.failf("%v", err)
		}
	}
	if !was.held.equal(*held) {
		w.failf("version %d is %v when it is opened, and %v by its changes", number, *held, *was.held)
	}
}

// checkLastVersion requires that the version with the highest number is what the servers hold, to the bit.
func (w *world) checkLastVersion(c *coordinator, by *pb.Map) {
	numbers, _ := versions.List(ctx, w.store)
	m, held, err := w.fold(slices.Max(append(numbers, 0)))
	want, examples, read := c.peekPublished(by)
	switch {
	case err != nil || !read:
		w.failf("the last version cannot be compared: %v", err)
	case !held.equal(want) || m.Examples != examples:
		w.failf("version %d has %d examples and %v, and the servers %d and %v", m.Number, m.Examples, *held, examples, want)
	}
}
