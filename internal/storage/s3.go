package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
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
	return openDownload(ctx, u, offset)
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
	_, err = request(ctx, "delete", u, (*s3.Client).DeleteObject, &s3.DeleteObjectInput{Bucket: &u.Bucket, Key: &u.Key})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Keys yields those that begin with u's, in no set order, less the markers that some tools make for folders.
func Keys(ctx context.Context, u URL) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for object, err := range Objects(ctx, u, "") {
			if !yield(object.Key, err) {
				return
			}
		}
	}
}

// Object is what a listing says of an object.
type Object struct {
	Key string
	Info
	Modified time.Time
}

// Objects is [Keys] with more about each. Unless after is empty, it asks only for the keys that sort after it, which some stores refuse.
func Objects(ctx context.Context, u URL, after string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		folder := u.Key[:strings.LastIndexByte(u.Key, '/')+1]
		input := &s3.ListObjectsV2Input{Bucket: &u.Bucket, Prefix: &u.Key}
		if after != "" {
			input.StartAfter = &after
		}
		for {
			page, err := request(ctx, "list", u, (*s3.Client).ListObjectsV2, input)
			refused := hasStatus(err, http.StatusBadRequest) || hasStatus(err, http.StatusNotImplemented)
			if refused && input.ContinuationToken == nil && *input.Prefix != folder {
				// A directory bucket lists only whole folders. Other buckets are spared that, as a folder may hold millions of keys.
				input.Prefix = &folder
				continue
			}
			if err != nil {
				yield(Object{}, err)
				return
			}
			for _, object := range page.Contents {
				key := aws.ToString(object.Key)
				if !strings.HasPrefix(key, u.Key) || strings.HasSuffix(key, "/") {
					continue
				}
				info := attributes{size: aws.ToInt64(object.Size), etag: aws.ToString(object.ETag)}.info()
				if !yield(Object{key, info, aws.ToTime(object.LastModified)}, nil) {
					return
				}
			}
			if aws.ToString(page.NextContinuationToken) == "" {
				return
			}
			input.ContinuationToken = page.NextContinuationToken
		}
	}
}
