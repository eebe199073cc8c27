package storage

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"
)

const partsAtOnce = 3

// multipart is an upload in parts. The SDK's transfer manager is not used, because it
// prints a store's message on standard error, and cannot let parts grow as a stream goes on.
type multipart struct {
	ctx       context.Context
	to        URL
	id        *string
	signature string
	checksum  types.ChecksumAlgorithm

	// sending runs under partsCtx, which ends when a part fails or cancel is called.
	sending  *errgroup.Group
	partsCtx context.Context
	cancel   context.CancelFunc
	// Each of parts is filled in by the goroutine that sends it.
	parts []*types.CompletedPart
	// spare holds the buffers of parts that have been sent.
	spare     chan []byte
	completed bool
}

// startMultipart begins an upload, which the caller must close.
func startMultipart(ctx context.Context, to URL) (*multipart, error) {
	b, err := bucketOf(ctx, to)
	if err != nil {
		return nil, err
	}
	m := &multipart{ctx: ctx, to: to, signature: rand.Text(), checksum: b.checksum, spare: make(chan []byte, partsAtOnce+1)}
	reply, err := request(ctx, "write", to, (*s3.Client).CreateMultipartUpload, &s3.CreateMultipartUploadInput{
		Bucket: &to.Bucket, Key: &to.Key, ContentType: aws.String(contentType), Metadata: map[string]string{writerKey: m.signature},
		ServerSideEncryption: b.encryption, SSEKMSKeyId: b.kmsKey, ChecksumAlgorithm: b.checksum,
	})
	if err != nil {
		return nil, err
	}
	m.id = reply.UploadId
	ctx, m.cancel = context.WithCancel(ctx)
	m.sending, m.partsCtx = errgroup.WithContext(ctx)
	m.sending.SetLimit(partsAtOnce)
	return m, nil
}

// buffer returns empty room for a part.
func (m *multipart) buffer(size int) []byte {
	select {
	case used := <-m.spare:
		if cap(used) >= size {
			return used[:0]
		}
	default:
	}
	return make([]byte, 0, size)
}

// send takes over the next part. It waits while partsAtOnce are under way, and returns the error of any that has failed.
func (m *multipart) send(data []byte) error {
	if len(m.parts) == maxParts {
		return pathError("write", m.to, errors.New("the file is larger than an object can be"))
	}
	part := &types.CompletedPart{PartNumber: aws.Int32(int32(len(m.parts) + 1))}
	m.parts = append(m.parts, part)
	m.sending.Go(func() error {
		reply, err := request(m.partsCtx, "write", m.to, (*s3.Client).UploadPart, &s3.UploadPartInput{
			Bucket: &m.to.Bucket, Key: &m.to.Key, UploadId: m.id, PartNumber: part.PartNumber,
			Body: bytes.NewReader(data), ChecksumAlgorithm: m.checksum,
		})
		if err != nil {
			return err
		}
		part.ETag, part.ChecksumCRC32 = reply.ETag, reply.ChecksumCRC32
		select {
		case m.spare <- data:
		default:
		}
		return nil
	})
	if m.partsCtx.Err() != nil {
		return m.sending.Wait()
	}
	return nil
}

// complete waits for the parts, and makes the object appear.
func (m *multipart) complete() error {
	if err := m.sending.Wait(); err != nil {
		return err
	}
	all := &types.CompletedMultipartUpload{}
	for _, part := range m.parts {
		all.Parts = append(all.Parts, *part)
	}
	_, err := request(m.ctx, "write", m.to, (*s3.Client).CompleteMultipartUpload, &s3.CompleteMultipartUploadInput{
		Bucket: &m.to.Bucket, Key: &m.to.Key, UploadId: m.id, MultipartUpload: all,
	})
	if hasStatus(err, http.StatusNotFound) {
		// The store may have forgotten the upload because it completed it, for an attempt whose reply was lost.
		found, unseen := head(m.ctx, "write", m.to)
		if unseen == nil && found.writer == m.signature {
			err = nil
		} else if unseen != nil && !errors.Is(unseen, errMissing) {
			err = unseen
		}
	}
	m.completed = err == nil
	return err
}

// close aborts an upload that was not completed. If the store cannot be told soon, the bucket's lifecycle rule has to remove the parts.
func (m *multipart) close() {
	m.cancel()
	_ = m.sending.Wait()
	if m.completed {
		return
	}
	// An upload is most often given up because its context has ended.
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(m.ctx), patience)
	defer cancel()
	_, _ = request(ctx, "abort", m.to, (*s3.Client).AbortMultipartUpload, &s3.AbortMultipartUploadInput{
		Bucket: &m.to.Bucket, Key: &m.to.Key, UploadId: m.id,
	})
}
