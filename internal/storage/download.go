package storage

import (
	"context"
	"errors"
	"hash/fnv"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"
)

var errReplaced = &failure{text: "the object was replaced while it was being read"}

func objectInfo(size int64, etag string) Info {
	sum := fnv.New64a()
	_, _ = io.WriteString(sum, etag)
	return Info{Size: size, Revision: int64(sum.Sum64())}
}

// get starts to read a range, or for a length of -1 the rest. Past the end the body is empty.
func (b *bucket) get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, Info, error) {
	body, err := b.once.NewRangeReader(ctx, key, offset, length, &blob.ReaderOptions{})
	if hasStatus(err, http.StatusRequestedRangeNotSatisfiable) {
		info, err := b.stat(ctx, key)
		return http.NoBody, info, err
	} else if err != nil {
		return nil, Info{}, err
	}
	var reply s3.GetObjectOutput
	if body.As(&reply); offset > 0 && reply.ContentRange == nil {
		_ = body.Close()
		return nil, Info{}, &failure{text: "the store ignores ranges"}
	}
	return body, objectInfo(body.Size(), aws.ToString(reply.ETag)), nil
}

func (b *bucket) stat(ctx context.Context, key string) (Info, error) {
	found, err := b.once.Attributes(ctx, key)
	if err != nil {
		return Info{}, err
	}
	return objectInfo(found.Size, found.ETag), nil
}

// download reads one version of an object in order. When its connection breaks, it goes on from where it was.
type download struct {
	ctx    context.Context
	from   URL
	offset int64
	body   io.ReadCloser
	info   Info
}

func (d *download) open() error {
	return persist(d.ctx, "open", d.from, func(b *bucket) (err error) {
		d.body, d.info, err = b.get(d.ctx, d.from.Key, d.offset, -1)
		return err
	})
}

func (d *download) Read(p []byte) (n int, err error) {
	if n, err = d.take(p); err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	err = persist(d.ctx, "read", d.from, func(b *bucket) error {
		body, info, err := b.get(d.ctx, d.from.Key, d.offset, -1)
		if err != nil {
			return err
		}
		if info != d.info {
			_ = body.Close()
			return errReplaced
		}
		d.body = body
		n, err = d.take(p)
		return err
	})
	return n, err
}

// take reads from the present connection, and drops one that has failed. Bytes come without an error.
func (d *download) take(p []byte) (int, error) {
	if d.offset >= d.info.Size {
		return 0, io.EOF
	} else if d.body == nil {
		return 0, io.ErrUnexpectedEOF
	}
	n, err := d.body.Read(p)
	if d.offset += int64(n); err == nil {
		return n, nil
	}
	if _ = d.Close(); n > 0 {
		return n, nil
	} else if errors.Is(err, io.EOF) {
		return 0, io.ErrUnexpectedEOF
	}
	return 0, explain(err)
}

func (d *download) Close() error {
	if d.body != nil {
		_ = d.body.Close()
		d.body = nil
	}
	return nil
}

func (d *download) Info() Info { return d.info }

func (d *download) ReadAt(p []byte, offset int64) (int, error) {
	n, info, err := ReadRange(d.ctx, d.from.String(), p, offset)
	if (err == nil || errors.Is(err, io.EOF)) && info != d.info {
		return 0, errReplaced
	}
	return n, err
}

// ReadRange is ReadAt for a remote location, in one request. It also says which version it has read.
func ReadRange(ctx context.Context, location string, p []byte, offset int64) (n int, info Info, err error) {
	u := Split(location)
	if err := persist(ctx, "read", u, func(b *bucket) error {
		var body io.ReadCloser
		if body, info, err = b.get(ctx, u.Key, offset, int64(len(p))); err != nil {
			return err
		}
		defer body.Close()
		n, err = io.ReadFull(body, p[:min(int64(len(p)), max(info.Size-offset, 0))])
		return err
	}); err != nil {
		return 0, Info{}, err
	}
	if n < len(p) {
		return n, info, io.EOF
	}
	return n, info, nil
}
