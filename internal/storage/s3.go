package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"slices"
	"strings"

	"gocloud.dev/blob"
)

// s3Store is a Store under a prefix of a bucket.
type s3Store struct{ root URL }

func (s s3Store) object(name string) (URL, error) {
	if !fs.ValidPath(name) || name == "." {
		return URL{}, fmt.Errorf("%q is not inside the job's folder", name)
	}
	return s.root.join(name), nil
}

// Put implements Store.
func (s s3Store) Put(ctx context.Context, name string, write func(io.Writer) error) error {
	u, err := s.object(name)
	if err != nil {
		return err
	}
	w := &upload{ctx: ctx, to: u}
	return w.finish(write(w))
}

// Create implements Store. The first call for a bucket makes sure that the store can keep the promise.
func (s s3Store) Create(ctx context.Context, name string, data []byte) error {
	u, err := s.object(name)
	if err != nil {
		return err
	}
	if err := s.checkConditions(ctx); err != nil {
		return err
	}
	return create(ctx, u, data)
}

// Open implements Store.
func (s s3Store) Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	u, err := s.object(name)
	if err != nil {
		return nil, err
	}
	d := &download{ctx: ctx, from: u, offset: offset}
	if err := d.open(); err != nil {
		return nil, err
	}
	return d, nil
}

// List implements Store.
func (s s3Store) List(ctx context.Context, folder string) ([]string, error) {
	u, err := s.object(folder)
	if err != nil {
		return nil, err
	}
	var names []string
	u.Key = u.Prefix()
	for key, err := range Keys(ctx, u) {
		if err != nil {
			return nil, err
		}
		names = append(names, strings.TrimPrefix(key, s.root.Prefix()))
	}
	slices.Sort(names)
	return names, nil
}

// Delete implements Store.
func (s s3Store) Delete(ctx context.Context, name string) error {
	u, err := s.object(name)
	if err != nil {
		return err
	}
	err = persist(ctx, "delete", u, func(b *bucket) error { return b.once.Delete(ctx, u.Key) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Keys yields those that begin with u's, in the store's order, less the markers that some tools make for folders.
func Keys(ctx context.Context, u URL) iter.Seq2[string, error] {
	const pageKeys = 1000
	return func(yield func(string, error) bool) {
		for token := blob.FirstPageToken; len(token) > 0; {
			var page []*blob.ListObject
			if err := persist(ctx, "list", u, func(b *bucket) error {
				objects, next, err := b.once.ListPage(ctx, token, pageKeys, &blob.ListOptions{Prefix: u.Key})
				if err == nil {
					page, token = objects, next
				}
				return err
			}); err != nil {
				yield("", err)
				return
			}
			for _, object := range page {
				if !strings.HasSuffix(object.Key, "/") && !yield(object.Key, nil) {
					return
				}
			}
		}
	}
}
