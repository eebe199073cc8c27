package storage

import "context"

// A file that fits one part is sent in one request. S3 takes 10,000 parts of up to 5 GiB. A writer need not know its
// file's size, so after steadyParts the parts double every doubleEvery: the last are of 4 GiB, and all hold 4.9 TiB.
const (
	firstPartBytes           = 16 << 20
	steadyParts, doubleEvery = 5000, 625
	maxParts                 = 10_000
)

// partBytes returns the size of a part, given the number of parts before it. Only tests replace it.
var partBytes = func(before int) int {
	if before < steadyParts {
		return firstPartBytes
	}
	return firstPartBytes << (1 + (min(before, maxParts-1)-steadyParts)/doubleEvery)
}

// upload is the writer of one object.
type upload struct {
	ctx context.Context
	to  URL
	// held is the part that is being filled, and sent counts those before it.
	held []byte
	sent int
	// multipart is set once the file has outgrown one part.
	multipart *multipart
	// err is the first failure of a write.
	err error
}

func (u *upload) Write(p []byte) (int, error) {
	written := 0
	for u.err == nil && written < len(p) {
		room := partBytes(u.sent) - len(u.held)
		if room == 0 {
			u.err = u.sendHeld()
			continue
		}
		if u.held == nil && u.multipart != nil {
			u.held = u.multipart.buffer(room)
		}
		n := min(room, len(p)-written)
		u.held = append(u.held, p[written:written+n]...)
		written += n
	}
	return written, u.err
}

func (u *upload) sendHeld() (err error) {
	if u.multipart == nil {
		if u.multipart, err = startMultipart(u.ctx, u.to); err != nil {
			return err
		}
	}
	part := u.held
	u.held = nil
	u.sent++
	return u.multipart.send(part)
}

// finish makes the object appear, unless its writer or one of its writes has failed.
func (u *upload) finish(failed error) error {
	if u.err != nil {
		// The writer may have hidden the store's error.
		failed = u.err
	}
	if u.multipart == nil {
		if failed != nil {
			return failed
		}
		return replace(u.ctx, u.to, u.held)
	}
	defer u.multipart.close()
	if failed != nil {
		return failed
	}
	if err := u.sendHeld(); err != nil {
		return err
	}
	return u.multipart.complete()
}
