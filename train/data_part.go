package train

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/fxamacker/cbor/v2"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/worker"
)

// part names rows that any worker can read: the training rows, the held-out rows or the test rows.
type part struct {
	// Guide holds a guide on the servers. With its index into the files, it is too large to travel with each closure.
	Guide ps.Dense
	Plan  dataset.Plan
	Which dataset.Part
	// Later holds the guides to data that is read only after this.
	Later []ps.Dense
}

// guide is what a worker needs to read some files.
type guide struct {
	Found    *dataset.Description
	Encoding *feature.Encoding
}

func (p part) rows() int64 { return p.Plan.Rows(p.Which) }
func (p part) pieces() int { return p.Plan.Pieces(p.Which) }

// key names a piece in the workers' caches.
func (p part) key(piece int) string {
	return fmt.Sprintf("%s/%d/%d/%d/%d", p.Guide.Name(), p.Plan.Seed, p.Plan.Held, p.Which, piece)
}

// read returns a piece, which must not be changed.
func (p part) read(ctx context.Context, piece int) (*feature.Rows, error) {
	return worker.Cached(ctx, p.key(piece), func() (*feature.Rows, error) {
		// A worker that lacks the test data says so now, and not after all the training.
		for _, guide := range p.Later {
			if _, err := readers.Get(ctx, guide); err != nil {
				return nil, err
			}
		}
		r, err := readers.Get(ctx, p.Guide)
		if err != nil {
			return nil, err
		}
		rows, err := r.Piece(ctx, p.Plan, p.Which, piece)
		return rows, explain(err)
	})
}

// deal divides the rows into parts.
func (d *prepared) deal(split dataset.Split) {
	partOf := func(data corpus, split dataset.Split) part {
		if data.Found == nil {
			return part{}
		}
		return part{Plan: data.Found.Plan(split), Which: dataset.Training}
	}
	d.train, d.heldOut, d.test = partOf(d.Train, split), partOf(d.Validation, dataset.Split{}), partOf(d.Test, dataset.Split{})
	if d.Validation.Found == nil {
		d.heldOut = part{Plan: d.train.Plan, Which: dataset.HeldOut}
	}
}

// publish puts the parts' guides on the servers.
func (d *prepared) publish(ctx context.Context, c *coordinator.Coordinator) (err error) {
	if d.train.Guide, err = publishGuide(ctx, c, "train", guide{d.Train.Found, d.Encoding}); err != nil {
		return err
	}
	d.heldOut.Guide = d.train.Guide
	if d.Validation.Found != nil {
		if d.heldOut.Guide, err = publishGuide(ctx, c, "validation", guide{d.Validation.Found, d.Encoding}); err != nil {
			return err
		}
		d.train.Later = append(d.train.Later, d.heldOut.Guide)
	}
	if d.Test.Found != nil {
		if d.test.Guide, err = publishGuide(ctx, c, "test", guide{d.Test.Found, d.Encoding}); err != nil {
			return err
		}
		d.train.Later = append(d.train.Later, d.test.Guide)
	}
	return nil
}

// guideBytes is how many bytes a float32 holds as an exact integer.
const guideBytes = 3

type guideArgs struct {
	Guide   ps.Dense
	Content []byte
}

var setGuide = closure.Register("train/guide", func(ctx context.Context, a guideArgs) (struct{}, error) {
	values := make([]float32, a.Guide.Len())
	for i, b := range a.Content {
		values[i/guideBytes] += float32(uint32(b) << (8 * (i % guideBytes)))
	}
	return struct{}{}, a.Guide.Set(ctx, values)
})

func publishGuide(ctx context.Context, c *coordinator.Coordinator, name string, g guide) (ps.Dense, error) {
	content, err := cbor.Marshal(g)
	if err != nil {
		return ps.Dense{}, err
	}
	// The name follows the content, so what a worker has cached under it never goes stale.
	sum := sha256.Sum256(content)
	name = fmt.Sprintf("train/%s-%x", name, sum[:8])
	dense, err := c.Dense(ctx, name, len(content)/guideBytes+1, ps.SGD(1))
	if err != nil {
		return dense, err
	}
	return dense, coordinator.RunPass(ctx, c, coordinator.Pass{Name: name, Pieces: 1}, setGuide,
		func(int) guideArgs { return guideArgs{dense, content} }, nil)
}

// reader is a worker's way into the files of one guide.
type reader struct {
	*dataset.Reader
	encoding *feature.Encoding
}

var readers = worker.NewResource(func(ctx context.Context, dense ps.Dense) (reader, error) {
	values, err := dense.Lookup(ctx)
	if err != nil {
		return reader{}, err
	}
	content := make([]byte, len(values)*guideBytes)
	for i := range content {
		content[i] = byte(uint32(values[i/guideBytes]) >> (8 * (i % guideBytes)))
	}
	decoder, err := cbor.DecOptions{MaxArrayElements: max(len(content), 16), UTF8: cbor.UTF8DecodeInvalid}.DecMode()
	if err != nil {
		return reader{}, err
	}
	var g guide
	if _, err := decoder.UnmarshalFirst(content, &g); err != nil {
		return reader{}, err
	}
	r, err := dataset.Open(g.Found, g.Encoding)
	if err != nil {
		return reader{}, explain(err)
	}
	if err := r.Check(ctx); err != nil {
		return reader{}, explain(fmt.Errorf("this worker does not see the data as the coordinator did: %w", err))
	}
	return reader{r, g.Encoding}, nil
})
