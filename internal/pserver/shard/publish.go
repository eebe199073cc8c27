package shard

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage/versions"
)

// denseFloats is the most of a dense variable that goes in one block of a file.
const denseFloats = 1 << 18

// errUnknown says that a partition's changes since a request's base are not known.
var errUnknown = errors.New("the changes are not known")

// cutID names one request for a version.
type cutID struct{ generation, serial uint64 }

// published is what a partition remembers between the cuts of versions.
//
// A server never hears whether a cut was committed, except from the base of the next. Suppose that cut 5 takes the keys that
// have changed since cut 4. If cut 6 has the base 5, those keys are done with. If it has the base 4 again, it writes them again.
type published struct {
	base, last cutID
	// taken has each table's keys that changed between base and last. Only the lane of cuts uses it, so it needs no lock.
	taken map[uint64]variable.Touched
	// denseWrites sums the writes to the dense variables up to last.
	denseWrites uint64
}

// stopPublishing frees the journals of a copy that is no longer the primary, unless a request still reads it.
// The caller holds the shard's lock.
func (p *partition) stopPublishing() {
	if !p.follows || p.publishers.Load() > 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.published = nil
	for _, share := range p.shares {
		if table := variable.TableOf(share); table != nil {
			table.StopJournal()
		}
	}
}

// publishing is one request on its way through the partitions. It holds a partition's lock for one page at a time,
// and no lock while it writes.
//
// It must begin under the request's map, so that the servers cover each partition once between them. It then outlasts any later map,
// or else a large model would get no version while partitions move. A copy that has lost the lead meanwhile has either followed
// its successor or stood still, so it has every push that was acknowledged before the request.
type publishing struct {
	*pb.Publish
	shard     *Shard
	request   *pb.ControlRequest
	base, cut cutID

	folder     string
	rules      []*variable.Rule
	partitions []*partition

	out  *versions.Writer
	page variable.Page
}

func (s *Shard) publish(ctx context.Context, request *pb.ControlRequest, op *pb.Publish) (*pb.Published, *fault.Error) {
	w := &publishing{Publish: op, shard: s, request: request}
	w.base, w.cut = cutID{request.Generation, op.GetBase()}, cutID{request.Generation, request.Serial}
	if err := w.begin(); err != nil {
		return nil, err
	}
	defer w.end()
	if op.Kind == pb.Publish_ASK {
		return w.ask()
	}
	file := versions.File{Name: op.File}
	var stopped error
	err := s.open(w.folder).Put(ctx, file.Path(), func(to io.Writer) (err error) {
		w.out = versions.NewWriter(to, file.Name)
		if stopped = w.writePartitions(); stopped != nil {
			return stopped
		}
		file, err = w.out.Finish()
		return err
	})
	refusal, refused := stopped.(*fault.Error) //nolint:errorlint // An error of the store may wrap one too.
	switch {
	case errors.Is(stopped, errUnknown):
		return &pb.Published{Unknown: true}, nil
	case refused:
		return nil, refusal
	case err != nil:
		return nil, fault.Unwritable(err)
	}
	return &pb.Published{Bytes: file.Bytes, Crc32C: file.CRC32C, Rows: file.Rows}, nil
}

// begin takes the partitions that this server leads in the request's map.
func (w *publishing) begin() *fault.Error {
	var moved *fault.Error
	refusal := w.admitted(func() {
		s := w.shard
		if s.placed == nil || w.GetMap() != s.placed.Version {
			moved = errMoved("the map has changed")
			return
		}
		w.folder, w.partitions = s.space.Folder, s.led()
		for _, id := range w.Variables {
			w.rules = append(w.rules, s.rules[id])
		}
		for _, p := range w.partitions {
			if p != nil {
				p.publishers.Add(1)
			}
		}
	})
	return cmp.Or(refusal, moved)
}

// end undoes begin.
func (w *publishing) end() {
	w.shard.mu.RLock()
	defer w.shard.mu.RUnlock()
	for _, p := range w.partitions {
		if p != nil {
			p.publishers.Add(-1)
			p.stopPublishing()
		}
	}
}

// admitted runs f under the read lock, if the generation and the variables are still those of the request.
func (w *publishing) admitted(f func()) *fault.Error {
	var refusal *fault.Error
	stale := w.shard.reading(w.request, func() {
		if slices.ContainsFunc(w.Variables, func(id uint64) bool { return w.shard.rules[id] == nil }) {
			refusal = errNoVariable()
			return
		}
		f()
	})
	return cmp.Or(stale, refusal)
}

// locked is admitted with a partition's lock held too, and its backlog applied, as a later map may have made it a follower.
func (w *publishing) locked(p *partition, f func()) error {
	if err := w.admitted(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.catchUp()
		f()
	}); err != nil {
		return err
	}
	return nil
}

// ask says whether anything has changed since the base. What is not known may have.
func (w *publishing) ask() (*pb.Published, *fault.Error) {
	answer := &pb.Published{}
	err := w.admitted(func() {
		answer.Changed = slices.ContainsFunc(w.partitions, func(p *partition) bool { return p != nil && w.changed(p) })
	})
	return answer, err
}

func (w *publishing) changed(p *partition) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.published == nil || p.published.last != w.base || p.published.denseWrites != w.denseWrites(p) {
		return true
	}
	for _, table := range w.tables(p) {
		if touched, known := table.Touched(); !known || touched.Len() > 0 {
			return true
		}
	}
	return false
}

func (w *publishing) denseWrites(p *partition) (writes uint64) {
	for _, id := range w.Variables {
		if block, isDense := p.shares[id].(variable.Block); isDense {
			writes += block.Writes()
		}
	}
	return writes
}

// tables returns a partition's shares of the request's tables, by id.
func (w *publishing) tables(p *partition) map[uint64]*variable.Table {
	tables := map[uint64]*variable.Table{}
	for _, id := range w.Variables {
		if table := variable.TableOf(p.shares[id]); table != nil {
			tables[id] = table
		}
	}
	return tables
}

func (w *publishing) writePartitions() error {
	for number, p := range w.partitions {
		if p == nil {
			continue
		}
		var taken map[uint64]variable.Touched
		var err error
		switch w.Kind {
		case pb.Publish_BEGIN:
			err = w.locked(p, func() { w.startJournals(p, &published{last: w.cut}) })
		case pb.Publish_CHANGES:
			taken, err = w.take(p)
		}
		if err != nil {
			return err
		}
		for i, rule := range w.rules {
			switch {
			case !rule.IsTable():
				err = w.writeDense(p, number, i)
			case w.Kind == pb.Publish_CHANGES:
				err = w.writeTouched(p, i, taken[rule.Id])
			default:
				err = w.writeTable(p, i)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// startJournals has the partition count changes from now on. The caller holds its lock.
func (w *publishing) startJournals(p *partition, state *published) {
	state.denseWrites = w.denseWrites(p)
	p.published = state
	for _, table := range w.tables(p) {
		table.StartJournal()
	}
}

// take cuts a partition, and returns each table's keys that have changed since the base. It returns errUnknown if it cannot tell.
func (w *publishing) take(p *partition) (map[uint64]variable.Touched, error) {
	next := &published{base: w.base, last: w.cut, taken: map[uint64]variable.Touched{}}
	var earlier map[uint64]variable.Touched
	known := false
	if err := w.locked(p, func() {
		if p.published == nil || w.base != p.published.last && w.base != p.published.base {
			return
		}
		if w.base != p.published.last {
			earlier = p.published.taken
		}
		for id, table := range w.tables(p) {
			touched, complete := table.Touched()
			// While the folder cannot be written, the keys of the failed cuts must not pile up without end.
			if failed, found := earlier[id]; !complete || found && failed.Exceeds(table.Len(false)) {
				return
			}
			next.taken[id] = touched
		}
		w.startJournals(p, next)
		known = true
	}); err != nil {
		return nil, err
	}
	if !known {
		return nil, errUnknown
	}
	for id, failed := range earlier {
		if touched, found := next.taken[id]; found {
			failed.Add(touched)
			next.taken[id] = failed
		}
	}
	return next.taken, nil
}

// writeTouched writes the rows that some keys have now. One that has changed again since the cut is in the next version too.
func (w *publishing) writeTouched(p *partition, i int, touched variable.Touched) error {
	for next := 0; next < touched.Len(); {
		read := func() { next = variable.TableOf(p.shares[w.Variables[i]]).ReadTouched(touched, next, &w.page) }
		if err := w.locked(p, read); err != nil {
			return err
		}
		if err := w.writePage(i); err != nil {
			return err
		}
	}
	return nil
}

func (w *publishing) writeTable(p *partition, i int) error {
	var walk *variable.Walk
	if err := w.locked(p, func() { walk = variable.TableOf(p.shares[w.Variables[i]]).Walk() }); err != nil {
		return err
	}
	if walk == nil {
		return errUnknown
	}
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		walk.Close()
	}()
	for more := true; more; {
		if err := w.locked(p, func() { more = walk.Next(&w.page) }); err != nil {
			return err
		}
		if err := w.writePage(i); err != nil {
			return err
		}
	}
	return nil
}

func (w *publishing) writePage(i int) error {
	return w.write(versions.Block{Variable: i, Evicted: w.page.Absent, Keys: w.page.Keys, Values: w.page.Weights})
}

func (w *publishing) writeDense(p *partition, number, i int) error {
	first, end := variable.HandleOf(w.rules[i].Variable).Block(number, len(w.partitions))
	if first == end || w.Kind == pb.Publish_CHANGES && slices.Contains(w.Constant, w.Variables[i]) {
		return nil
	}
	w.page.Weights = slices.Grow(w.page.Weights[:0], end-first)
	if err := w.locked(p, func() {
		if block, isDense := p.shares[w.Variables[i]].(variable.Block); isDense {
			w.page.Weights = append(w.page.Weights, block.Weights()...)
		}
	}); err != nil {
		return err
	}
	for values := range slices.Chunk(w.page.Weights, denseFloats) {
		if err := w.write(versions.Block{Variable: i, First: first, Values: values}); err != nil {
			return err
		}
		first += len(values)
	}
	return nil
}

func (w *publishing) write(b versions.Block) error {
	if !kernel.AllFinite(b.Values) {
		return fault.Because(fault.Diverged, codes.OutOfRange, "%s has a weight that is not finite", w.rules[b.Variable].Name)
	}
	return w.out.Add(b)
}
