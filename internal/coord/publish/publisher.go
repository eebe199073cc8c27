package publish

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/placement"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/versions"
)

// errUnknown says that a server cannot tell what has changed, as after a promotion or a move.
var errUnknown = errors.New("a server does not know what has changed since the last version")

// Attachment is a file of the program's own that every version lists.
type Attachment struct {
	Name    string
	Content []byte
}

// Config is what a Publisher works with.
type Config struct {
	Folder *records.Folder
	// Store is the job's folder, and Stat describes a file there.
	Store storage.Store
	Stat  func(ctx context.Context, name string) (storage.Info, error)
	// Servers are reached by their places in the Map.
	Servers recovery.Servers
	Map     func() *pb.Map
	// Variables are the ids of those to publish. Constant are the dense ones among them that only full copies need.
	Variables, Constant []uint64
	Attached            []Attachment
	// After is the number after which versions begin in a folder that has none.
	After int64
	// Chains has defaults for what is 0.
	Chains Chains
	// DeletesAtOnce is how many files are deleted side by side. With 0 the caller's own goroutine deletes them.
	DeletesAtOnce int
}

// Publisher publishes one generation's versions.
type Publisher struct {
	Config
	attached []versions.File

	// These belong to Publish. number is the highest that is known to be taken, and base the serial number of the latest version's cut.
	number int64
	base   uint64

	// tending belongs to Tend.
	tending tending

	// mu is never held while a server or the store is at work.
	mu     sync.Mutex
	serial uint64
	// open has the cuts whose files a manifest may yet list.
	open map[uint64]bool
	// chain has the versions that the latest one needs, and ends with it. It is empty if the next one must begin a chain.
	chain []*versions.Manifest
	// copied is a full copy that waits for the next version to list it.
	copied *fullCopy
	// attachedSound says that the attachments have been written, and no damage has been found since.
	attachedSound bool
}

// New returns a publisher that has touched nothing yet.
func New(config Config) *Publisher {
	p := &Publisher{Config: config, open: map[uint64]bool{}}
	for _, a := range config.Attached {
		p.attached = append(p.attached, versions.Attach(a.Name, a.Content))
	}
	return p
}

// latest returns the end of the chain, or nil. The caller holds mu.
func (p *Publisher) latest() *versions.Manifest {
	if len(p.chain) == 0 {
		return nil
	}
	return p.chain[len(p.chain)-1]
}

// Publish commits a version, and returns nil if nothing has changed since the last. The caller counts the examples first.
// After an error it can be called again, and no change is lost.
func (p *Publisher) Publish(ctx context.Context, at time.Time, examples int64) (m *versions.Manifest, err error) {
	p.mu.Lock()
	latest := p.latest()
	p.mu.Unlock()
	if latest != nil && latest.Examples == examples {
		if changed, err := p.changed(ctx); err != nil || !changed {
			return nil, err
		}
	}
	next := versions.Manifest{Job: fmt.Sprintf("%016x", p.Folder.Job.Id), At: at.UTC(), Examples: examples, Attached: p.attached}
	if latest != nil {
		m, err = p.extend(ctx, latest, next)
	}
	// A number is taken if a commit that seemed to fail did not. That version's cut is not known any more.
	if latest == nil || errors.Is(err, errUnknown) || errors.Is(err, fs.ErrExist) {
		m, err = p.begin(ctx, next)
	}
	return m, err
}

func (p *Publisher) changed(ctx context.Context) (bool, error) {
	replies, err := p.ask(ctx, pb.Publish_ASK, 0, p.base)
	return slices.ContainsFunc(replies, (*pb.Published).GetChanged), err
}

// extend commits the version after the latest.
func (p *Publisher) extend(ctx context.Context, latest *versions.Manifest, m versions.Manifest) (_ *versions.Manifest, err error) {
	m.Number, m.Chain, m.Parent = latest.Number+1, latest.Chain, latest.Cut
	m.Since, m.Full = latest.Since, latest.Full
	// Only a copy that was finished before the cut has all its stale rows overwritten by it.
	p.mu.Lock()
	if p.copied != nil {
		m.Since, m.Full = p.copied.since, p.copied.files
	}
	p.mu.Unlock()
	serial := p.openCut()
	defer p.closeCut(serial)
	if m.Changes, err = p.write(ctx, pb.Publish_CHANGES, serial, p.base); err != nil {
		return nil, err
	}
	return p.commit(ctx, &m, serial)
}

// begin commits the first version of a chain.
func (p *Publisher) begin(ctx context.Context, m versions.Manifest) (_ *versions.Manifest, err error) {
	p.mu.Lock()
	p.endChain()
	p.mu.Unlock()
	// This comes first, so that an outage costs the servers nothing.
	if err := p.findNumber(ctx); err != nil {
		return nil, err
	}
	if err := p.attach(ctx); err != nil {
		return nil, err
	}
	serial := p.openCut()
	defer p.closeCut(serial)
	if m.Full, err = p.write(ctx, pb.Publish_BEGIN, serial, 0); err != nil {
		return nil, err
	}
	for {
		m.Number, m.Chain, m.Since = p.number+1, p.number+1, p.number+1
		committed, err := p.commit(ctx, &m, serial)
		if !errors.Is(err, fs.ErrExist) {
			return committed, err
		}
	}
}

// endChain has the next version begin a new one. The caller holds mu.
func (p *Publisher) endChain() {
	p.chain = nil
	p.dropCopy()
}

func (p *Publisher) findNumber(ctx context.Context) error {
	brief, cancel := storage.Briefly(ctx)
	defer cancel()
	numbers, err := versions.List(brief, p.Store)
	if err != nil {
		return fault.Unwritable(err)
	}
	p.number = max(p.number, slices.Max(append(numbers, 0)))
	if p.number == 0 {
		p.number = p.After
	}
	return nil
}

func (p *Publisher) attach(ctx context.Context) error {
	p.mu.Lock()
	sound := p.attachedSound
	p.mu.Unlock()
	if sound {
		return nil
	}
	for i, a := range p.Attached {
		if err := storage.Write(ctx, p.Store, p.attached[i].Path(), a.Content); err != nil {
			return fault.Unwritable(err)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.attachedSound = true
	return nil
}

// commit creates a manifest. If its number is taken, it returns fs.ErrExist.
func (p *Publisher) commit(ctx context.Context, m *versions.Manifest, serial uint64) (*versions.Manifest, error) {
	m.Cut = p.cutName(serial)
	if err := p.checkRight(ctx); err != nil {
		return nil, err
	}
	err := versions.Commit(ctx, p.Store, m)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fault.Unwritable(err)
	}
	p.number = m.Number
	if err != nil {
		return nil, err
	}
	p.base = serial
	p.mu.Lock()
	defer p.mu.Unlock()
	if m.Number != m.Chain && len(p.chain) == 0 {
		// Damage was found meanwhile, so the chain stays ended.
		return m, nil
	}
	if p.copied != nil && p.copied.since == m.Since {
		p.dropCopy()
	}
	needless := func(earlier *versions.Manifest) bool { return earlier.Number <= m.Since }
	p.chain = append(slices.DeleteFunc(slices.Clone(p.chain), needless), m)
	return m, nil
}

// checkRight fails if a newer coordinator has claimed the folder.
func (p *Publisher) checkRight(ctx context.Context) error {
	brief, cancel := storage.Briefly(ctx)
	defer cancel()
	superseded, err := p.Folder.Superseded(brief)
	if superseded {
		return fault.Because(fault.Fenced, codes.Aborted, "a newer coordinator has taken the job over, so this one ends")
	}
	return err
}

func (p *Publisher) openCut() (serial uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.serial++
	p.open[p.serial] = true
	return p.serial
}

func (p *Publisher) closeCut(serial uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.open, serial)
}

func (p *Publisher) cutName(serial uint64) string {
	return versions.CutName(p.Folder.Generation, serial)
}

// write has each server that leads a partition write a file.
func (p *Publisher) write(ctx context.Context, kind pb.Publish_Kind, serial, base uint64) (files []versions.File, _ error) {
	replies, err := p.ask(ctx, kind, serial, base)
	if err != nil {
		return nil, err
	}
	for place, reply := range replies {
		if reply.GetUnknown() {
			return nil, errUnknown
		}
		if reply != nil {
			name := versions.RowsName(p.cutName(serial), place)
			files = append(files, versions.File{Name: name, Bytes: reply.Bytes, CRC32C: reply.Crc32C, Rows: reply.Rows})
		}
	}
	return files, nil
}

// ask returns the reply from each place, which is nil where the server leads no partition.
func (p *Publisher) ask(ctx context.Context, kind pb.Publish_Kind, serial, base uint64) ([]*pb.Published, error) {
	placed := p.Map()
	primaries := placement.Primaries(placed)
	leads := func(place int) bool { return slices.Contains(primaries, uint32(place)) }
	replies := p.Servers.Each(ctx, func(place int) *pb.ControlRequest {
		if !leads(place) {
			return nil
		}
		op := &pb.Publish{Kind: kind, Map: placed.Version, Variables: p.Variables, Constant: p.Constant, Base: base}
		op.File = versions.RowsName(p.cutName(serial), place)
		return &pb.ControlRequest{Serial: serial, Op: &pb.ControlRequest_Publish{Publish: op}}
	})
	answers := make([]*pb.Published, len(replies))
	for place, reply := range replies {
		if err := fault.Decode(reply.GetFailure()); err != nil {
			return nil, fault.From(err, fault.Node{Role: pb.RoleServer, Addr: p.Servers.Roster()[place].Addr})
		}
		answers[place] = reply.GetPublished()
	}
	for _, place := range primaries {
		switch {
		case int(place) >= len(answers):
			return nil, fault.Because(fault.Moved, codes.FailedPrecondition, "the map has changed")
		case answers[place] == nil:
			// A server takes a request that it does not know for a ping, and its rows must not pass for none.
			return nil, fault.New(codes.Unimplemented, "a parameter server is of an older build, which cannot publish versions")
		}
	}
	return answers, nil
}

// Passing reports whether an error comes only from a change of the map, so that the next attempt will probably succeed.
func Passing(err error) bool {
	return fault.HasReason(err, fault.Moved) || errors.Is(err, fault.ErrUnavailable) || errors.Is(err, errUnknown)
}
