package storage

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"io/fs"

	"gocloud.dev/blob"
)

// A file of up to onePiece is held, and sent in one request. A longer one streams in parts, of which S3 takes 10,000.
const onePiece, partBytes, partsAtOnce = 8 << 20, 16 << 20, 3

// upload is the writer of one object.
type upload struct {
	ctx  context.Context
	to   URL
	held []byte
	// stream is set once the file has outgrown held, and sent then gets the outcome.
	stream *io.PipeWriter
	sent   chan error
}

func (u *upload) Write(p []byte) (int, error) {
	if u.stream == nil && len(u.held)+len(p) <= onePiece {
		u.held = append(u.held, p...)
		return len(p), nil
	}
	if u.stream == nil {
		rest, stream := io.Pipe()
		content := io.MultiReader(bytes.NewReader(u.held), rest)
		u.held, u.stream, u.sent = nil, stream, make(chan error, 1)
		go func() {
			err := u.send(content)
			rest.CloseWithError(err)
			u.sent <- err
		}()
	}
	return u.stream.Write(p)
}

func (u *upload) send(content io.Reader) error {
	var outcome error
	err := persist(u.ctx, "write", u.to, func(b *bucket) error {
		// The stream cannot be read again, so its failure is kept from persist.
		outcome = b.uploads.Upload(u.ctx, u.to.Key, content, &blob.WriterOptions{ContentType: contentType, BufferSize: partBytes, MaxConcurrency: partsAtOnce})
		return nil
	})
	if outcome != nil {
		return &fs.PathError{Op: "write", Path: u.to.String(), Err: cmp.Or[error](u.ctx.Err(), explain(outcome))}
	}
	return err
}

// finish makes the object appear, unless its writer has failed.
func (u *upload) finish(failed error) error {
	switch {
	case u.stream != nil && failed != nil:
		// The writer's own error could be io.EOF, which would complete the upload.
		u.stream.CloseWithError(context.Canceled)
		<-u.sent
	case u.stream != nil:
		u.stream.Close()
		return <-u.sent
	case failed == nil:
		return replace(u.ctx, u.to, u.held)
	}
	return failed
}
