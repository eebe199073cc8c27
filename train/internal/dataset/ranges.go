package dataset

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/train/internal/source"
)

const (
	// requestsAtOnce hides the latency of S3.
	requestsAtOnce = 32
	pageBytes      = 1 << 20
)

// In data of up to pagedUpTo bytes, a block is too short to be worth a request. Such data is read in pages, which are cached in the
// temporary file.
var pagedUpTo int64 = 256 << 20

// page is locked while it is being fetched.
type page struct {
	sync.Mutex
	kept bool
}

// object reads ranges of file i, which is plain and on S3.
type object struct {
	*store
	ctx context.Context
	i   int
}

func (o object) ReadAt(p []byte, offset int64) (int, error) {
	f := &o.files[o.i]
	if f.pages == nil {
		return o.fetch(p, offset)
	}
	temp, err := o.tempFile()
	length := o.d.Files[o.i].Content.Bytes
	for at := offset - offset%pageBytes; err == nil && at < min(offset+int64(len(p)), length); at += pageBytes {
		err = o.keep(&f.pages[at/pageBytes], io.NewOffsetWriter(temp, f.base+at), at, min(pageBytes, length-at))
	}
	if err != nil {
		return 0, err
	}
	return io.NewSectionReader(temp, f.base, length).ReadAt(p, offset)
}

func (o object) keep(p *page, into io.Writer, offset, length int64) error {
	p.Lock()
	defer p.Unlock()
	if p.kept {
		return nil
	}
	content := make([]byte, length)
	_, err := o.fetch(content, offset)
	if err == nil {
		_, err = into.Write(content)
	}
	p.kept = err == nil
	return err
}

// fetch returns bytes only of a version whose content is known to be what was scanned.
func (o object) fetch(p []byte, offset int64) (int, error) {
	path := o.d.Files[o.i].Path
	n, info, err := storage.ReadRange(o.ctx, path, p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	var read Stamp
	read.add(info)
	if err := o.withLock(o.ctx, o.i, func(f *storedFile) error {
		if read == f.verified {
			return nil
		}
		if err := o.verify(o.ctx, o.i); err != nil || read == f.verified {
			return err
		}
		return changed(path, "it is being replaced")
	}); err != nil {
		return 0, err
	}
	return n, err
}

// prefetch reads at once those of a piece's stretches that lie on S3.
func (r *Reader) prefetch(ctx context.Context, stretches []stretch) error {
	group, asked := errgroup.WithContext(ctx)
	group.SetLimit(requestsAtOnce)
	for i := range stretches {
		if s := &stretches[i]; r.store.ranged(s.file) && asked.Err() == nil {
			group.Go(func() error {
				s.fetched = make([]byte, max(s.end-s.start, 0))
				_, err := object{r.store, asked, s.file}.ReadAt(s.fetched, s.start)
				return source.InFile(r.d.Files[s.file].Path, err)
			})
		}
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
