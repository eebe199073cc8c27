package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager"
	"gocloud.dev/blob"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
)

const (
	// Probe begins the names of files that are written only to see what the storage does. Each is removed at once.
	Probe = "records/probe-"

	// writerKey is the metadata in which a call of create signs its object.
	writerKey   = "muster-writer"
	contentType = "application/octet-stream"
)

// putIf writes an object if it has that ETag, or for "" if there is none.
func (b *bucket) putIf(ctx context.Context, key, etag string, data []byte, metadata map[string]string) error {
	return b.once.WriteAll(ctx, key, data, &blob.WriterOptions{
		ContentType: contentType, Metadata: metadata, IfNotExist: etag == "",
		BeforeWrite: func(as func(any) bool) error {
			var request *transfermanager.UploadObjectInput
			if as(&request) && etag != "" {
				request.IfMatch = &etag
			}
			return nil
		},
	})
}

// create knows its own object by a signature. The content cannot tell a try whose reply was lost from a rival with the same bytes.
func create(ctx context.Context, u URL, data []byte) error {
	signature := rand.Text()
	return persist(ctx, "create", u, func(b *bucket) error {
		err := b.putIf(ctx, u.Key, "", data, map[string]string{writerKey: signature})
		if !hasStatus(err, http.StatusPreconditionFailed) {
			return err
		}
		switch found, err := b.once.Attributes(ctx, u.Key); {
		case hasStatus(err, http.StatusNotFound):
			return errContended
		case err != nil:
			return err
		case found.Metadata[writerKey] != signature:
			return &failure{text: "the object exists", is: fs.ErrExist}
		}
		return nil
	})
}

// replace writes over the version that it has just seen. A request that was given up may
// still arrive, and without the condition it would put an old map or state over a newer one.
func replace(ctx context.Context, u URL, data []byte) error {
	return persist(ctx, "write", u, func(b *bucket) error {
		etag := ""
		if found, err := b.once.Attributes(ctx, u.Key); err == nil {
			etag = found.ETag
		} else if !hasStatus(err, http.StatusNotFound) {
			return err
		}
		err := b.putIf(ctx, u.Key, etag, data, nil)
		if hasStatus(err, http.StatusPreconditionFailed) || err != nil && explain(err) == errMissing {
			return errContended
		} else if hasStatus(err, http.StatusNotImplemented) {
			return &failure{text: "the store does not take conditional writes, which a job's folder needs", status: http.StatusNotImplemented}
		}
		return err
	})
}

// checkConditions makes writes that must fail. Many stores take the headers, and ignore them.
func (s s3Store) checkConditions(ctx context.Context) error {
	name := Probe + rand.Text()
	probe := s.root.join(name)
	var known *bucket
	if err := persist(ctx, "open", s.root, func(b *bucket) error { known = b; return nil }); err != nil || known.conditional.Load() {
		return err
	}
	refuse := func(header string) error {
		return fault.Because(fault.NoConditionalWrite, codes.FailedPrecondition,
			"the store behind %s does not honour conditional writes (%s), so two coordinators could both own the job: upgrade it, or give --out another store or a shared folder",
			s.root, header)
	}
	if err := create(ctx, probe, nil); hasStatus(err, http.StatusNotImplemented) {
		return refuse("If-None-Match")
	} else if err != nil {
		return err
	}
	defer func() { _ = s.Delete(ctx, name) }()
	if err := create(ctx, probe, nil); err == nil {
		return refuse("If-None-Match")
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	err := persist(ctx, "write", probe, func(b *bucket) error {
		return b.putIf(ctx, probe.Key, `"00000000000000000000000000000000"`, nil, nil)
	})
	if err == nil || hasStatus(err, http.StatusNotImplemented) {
		return refuse("If-Match")
	} else if !hasStatus(err, http.StatusPreconditionFailed) {
		return err
	}
	known.conditional.Store(true)
	return nil
}
