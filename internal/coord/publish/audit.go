package publish

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/versions"
)

const (
	// One audit looks at this many files that it has not seen before, and at as many others.
	auditedFiles = 32
	// It reads new files while they fit in these bytes. Of any other it compares only the size.
	auditedBytes = 16 << 20
)

// audit is what has been seen of one chain's files. A reader cannot get past a damaged one, so the publisher must notice it,
// even when the job is idle. A file is read once, and from then on must keep its size and its time of change.
type audit struct {
	chain int64
	seen  map[string]storage.Info
	// turn says which of the files that were seen before come next.
	turn int
}

// audited is a file that the latest version needs, and how to check its content.
type audited struct {
	path  string
	bytes int64
	read  func(context.Context) error
}

// audit returns an error that is versions.Unsound if the chain's last version cannot be opened. The names are a later listing.
func (p *Publisher) audit(ctx context.Context, chain []*versions.Manifest, names []string) error {
	if len(chain) == 0 {
		return nil
	}
	a := &p.tending.audit
	if a.chain != chain[0].Chain {
		*a = audit{chain: chain[0].Chain, seen: map[string]storage.Info{}}
	}
	var fresh, old []audited
	needed := map[string]bool{}
	for _, file := range p.needed(chain) {
		if _, listed := slices.BinarySearch(names, file.path); !listed {
			return &versions.Error{Path: file.path, Err: fs.ErrNotExist}
		}
		needed[file.path] = true
		if _, seen := a.seen[file.path]; seen {
			old = append(old, file)
		} else {
			fresh = append(fresh, file)
		}
	}
	maps.DeleteFunc(a.seen, func(path string, _ storage.Info) bool { return !needed[path] })
	due := fresh[:min(len(fresh), auditedFiles)]
	for range min(len(old), auditedFiles) {
		a.turn++
		due = append(due, old[a.turn%len(old)])
	}
	budget := int64(auditedBytes)
	for _, file := range due {
		if err := p.check(ctx, file, &budget); err != nil {
			return err
		}
	}
	return nil
}

// needed lists the files of the chain's last version. Those of the latest changes come first.
func (p *Publisher) needed(chain []*versions.Manifest) (files []audited) {
	add := func(some []versions.File) {
		for _, f := range some {
			files = append(files, audited{f.Path(), f.Bytes, func(ctx context.Context) error { return f.CopyTo(ctx, p.Store, io.Discard) }})
		}
	}
	latest := chain[len(chain)-1]
	for _, m := range slices.Backward(chain) {
		files = append(files, audited{path: versions.Path(m.Number), read: func(ctx context.Context) error {
			_, err := versions.Read(ctx, p.Store, m.Number)
			return err
		}})
		add(m.Changes)
		if m == latest {
			add(m.Attached)
			add(m.Full)
		}
	}
	return files
}

func (p *Publisher) check(ctx context.Context, file audited, budget *int64) error {
	ctx, cancel := storage.Briefly(ctx)
	defer cancel()
	info, err := p.Stat(ctx, file.path)
	if err != nil {
		return &versions.Error{Path: file.path, Err: err}
	}
	seen := p.tending.audit.seen
	earlier, isOld := seen[file.path]
	if isOld && info != earlier || file.bytes > 0 && info.Size != file.bytes {
		return &versions.Error{Path: file.path, Err: fmt.Errorf("%w: it has changed since it was written", versions.ErrDamaged)}
	}
	if !isOld && info.Size <= *budget {
		*budget -= info.Size
		if err := file.read(ctx); err != nil {
			return err
		}
	}
	seen[file.path] = info
	return nil
}
