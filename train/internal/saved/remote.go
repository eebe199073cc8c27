package saved

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"time"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/jobdir"
)

// lastMoment is how long an upload may go on once its context has ended. Only tests change it.
var lastMoment = 2 * time.Second

var errMixed = errors.New("it is not the file that " + descriptionFile + " describes: the model is being replaced, or its writer was interrupted; try again, or run its job again")

// upload replaces a model on S3, where two objects cannot change together. The description comes last, and names its weights by their hash.
func upload(ctx context.Context, dir string, d Description, sources []Source, permit Permit) error {
	// The tensors are filled side by side, which an object does not allow.
	file, err := storage.TempFile()
	if err != nil {
		return err
	}
	defer file.Close()
	if err := writeWeights(file, sources); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if d.WeightsSHA256, err = copyHashed(io.Discard, file); err != nil {
		return err
	}
	description, err := permit.ask(ctx, d)
	if err != nil {
		return err
	}
	// To stop between the two objects would leave neither the old model nor the new.
	finishing, cancel := outlast(ctx, lastMoment)
	defer cancel()
	store := storage.Open(dir)
	if err := store.Put(finishing, weightsFile, func(w io.Writer) error {
		if _, err := io.Copy(w, io.NewSectionReader(file, 0, math.MaxInt64)); err != nil {
			return err
		}
		// A large upload takes long enough for the folder to have become another job's.
		return jobdir.Verify(finishing)
	}); err != nil {
		return err
	}
	return storage.Write(finishing, store, descriptionFile, description)
}

// outlast returns a context that ends some time after ctx.
func outlast(ctx context.Context, by time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(by, cancel) })
	return later, func() { stop(); cancel() }
}

// unlessEnded does not blame the store for a transfer that ctx has cut short.
func unlessEnded(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

func copyHashed(w io.Writer, file *os.File) (string, error) {
	sum := sha256.New()
	_, err := io.CopyBuffer(io.MultiWriter(w, sum), io.NewSectionReader(file, 0, math.MaxInt64), make([]byte, 1<<20))
	return hex.EncodeToString(sum.Sum(nil)), err
}

// download opens a model on S3 from a temporary copy of its weights.
func download(ctx context.Context, given string) (*Model, error) {
	brief, cancel := storage.Briefly(ctx)
	defer cancel()
	dir := given
	content, err := storage.Read(brief, storage.Open(dir), descriptionFile)
	if errors.Is(err, fs.ErrNotExist) {
		dir = storage.Join(dir, Folder)
		content, err = storage.Read(brief, storage.Open(dir), descriptionFile)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, noModel(given)
	} else if err != nil {
		return nil, err
	}
	return assemble(dir, content, func(location string) (*os.File, error) {
		object, err := storage.OpenFile(ctx, location)
		if err != nil {
			return nil, err
		}
		defer object.Close()
		file, err := storage.TempFile()
		if err != nil {
			return nil, err
		}
		if _, err := io.Copy(file, object); err != nil {
			return nil, errors.Join(err, file.Close())
		}
		return file, nil
	})
}
