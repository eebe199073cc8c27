package publish

import (
	"cmp"
	"context"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage/versions"
)

// Chains bounds the work of opening a version. A full copy is due once the changes since the last have as many bytes as that has.
type Chains struct {
	// Shortest and Longest bound the versions between two copies.
	Shortest, Longest int
}

const (
	defaultShortest, defaultLongest = 32, 1000
	// leastBytes is what a version's changes count for at least, because each takes requests to read.
	leastBytes = 1 << 20
)

// due reports whether a chain needs a full copy.
func (c Chains) due(chain []*versions.Manifest) bool {
	if len(chain) < cmp.Or(c.Shortest, defaultShortest) {
		return false
	}
	var bytes int64
	for _, m := range chain {
		bytes += max(versions.Bytes(m.Changes), leastBytes)
	}
	return len(chain) >= cmp.Or(c.Longest, defaultLongest) || bytes >= versions.Bytes(chain[len(chain)-1].Full)
}

// fullCopy is all the weights, as the servers held them at moments after a version's cut.
type fullCopy struct {
	since  int64
	serial uint64
	files  []versions.File
}

// Copy has the servers write a full copy, if one is due. Versions go on meanwhile, and the first to be cut afterwards lists it.
func (p *Publisher) Copy(ctx context.Context) error {
	p.mu.Lock()
	latest, due := p.latest(), p.copied == nil && p.Chains.due(p.chain)
	p.mu.Unlock()
	if !due {
		return nil
	}
	serial := p.openCut()
	files, err := p.write(ctx, pb.Publish_COPY, serial, 0)
	p.mu.Lock()
	defer p.mu.Unlock()
	if now := p.latest(); err != nil || now == nil || now.Chain != latest.Chain {
		delete(p.open, serial)
		return err
	}
	p.copied = &fullCopy{since: latest.Number, serial: serial, files: files}
	return nil
}

// dropCopy forgets the copy that waits, if there is one. The caller holds mu.
func (p *Publisher) dropCopy() {
	if p.copied != nil {
		delete(p.open, p.copied.serial)
		p.copied = nil
	}
}
