package train

import (
	"context"
	"encoding/hex"
	"fmt"
	"math"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/codec"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/worker"
)

// part is the training rows, the held-out rows or the test rows.
type part struct {
	partRef
	// plans has the plan of each bundle, and sums adds up their rows.
	plans []dataset.Plan
	sums  dataset.Plan
	found *dataset.Description
}

// partRef tells a worker where the rows of a part lie.
type partRef struct {
	// Info is a datasetInfo. That has an index of the files, so it is too large to send with each closure.
	Info  closure.Blob
	Which dataset.Part
	// Later holds the Info of the validation and test data, so that a worker can check those files before it trains.
	Later []closure.Blob
	// Interleave is how many bundles a pass reads in turn, and Passes how many passes may run at once.
	Interleave, Passes int
	// Negatives says how the part's negatives are sampled.
	Negatives model.Negatives
}

// id changes with the files and their encoding, so what a worker has cached under it never goes stale.
func (p partRef) id() string { return hex.EncodeToString(p.Info.Hash[:8]) }

// datasetInfo is what a worker needs to read some files.
type datasetInfo struct {
	Found    *dataset.Description
	Encoding *feature.Encoding
}

func newPart(found *dataset.Description, division dataset.Division) part {
	if found == nil {
		return part{}
	}
	p := part{partRef: partRef{Which: dataset.Training, Interleave: 1, Passes: 1}, plans: found.Plans(division), found: found}
	for _, plan := range p.plans {
		p.sums.Total += plan.Total
		p.sums.Held += plan.Held
	}
	return p
}

func (p part) rows() int64 { return p.sums.Rows(p.Which) }

// pieces counts the pieces, and the rows of the largest.
func (p part) pieces() (count, largest int) {
	for _, plan := range p.plans {
		if pieces := plan.Pieces(p.Which); pieces > 0 {
			count += pieces
			largest = max(largest, int(plan.Rows(p.Which)-1)/pieces+1)
		}
	}
	return count, largest
}

func (p part) bundled() bool { return len(p.plans) > 1 }

// bundleKey names a bundle to the scheduler, which keeps its pieces on one worker.
func (p part) bundleKey(bundle int) string { return fmt.Sprintf("%s/%d", p.id(), bundle) }

func (p part) piece(at place) piece {
	return piece{Source: p.partRef, Plan: p.plans[at.bundle], Number: int(at.piece), Last: at.last}
}

// piece names rows that any worker can read.
type piece struct {
	Source partRef
	Plan   dataset.Plan
	Number int
	// Last says that the pass needs no more of the piece's bundle. Once says that no closure will need the piece again.
	Last, Once bool
}

// key names a piece in the workers' caches.
func (p piece) key() string {
	return fmt.Sprintf("%s/%d/%d/%d/%d/%d", p.Source.id(), p.Plan.Bundle, p.Plan.Seed, p.Plan.Held, p.Source.Which, p.Number)
}

// reader returns the reader of the piece's data, and what to call once the piece has been taken from it.
func (p piece) reader(ctx context.Context) (r reader, taken func(), err error) {
	// A worker that lacks the test data says so now, and not after all the training.
	for _, info := range p.Source.Later {
		if _, err := readers.Get(ctx, info); err != nil {
			return r, nil, err
		}
	}
	if r, err = readers.Get(ctx, p.Source.Info); err != nil {
		return r, nil, err
	}
	r.Expect(p.Source.Interleave, p.Source.Passes)
	return r, func() {
		if p.Last {
			r.Finish(p.Plan.Bundle)
		}
	}, nil
}

// read returns the rows, which must not be changed.
func (p piece) read(ctx context.Context) (*feature.Rows, error) {
	r, taken, err := p.reader(ctx)
	if err != nil {
		return nil, err
	}
	defer taken()
	read, err := worker.Cached(ctx, p.key(), func() (cachedPiece, error) {
		rows, err := r.Piece(ctx, p.Plan, p.Source.Which, p.Number)
		return cachedPiece{rows: rows, once: p.Once}, explain(err)
	})
	return read.rows, err
}

// readPacked is read for a piece whose rows are each needed once. The caller must close it.
func (p piece) readPacked(ctx context.Context) (*dataset.Packed, error) {
	r, taken, err := p.reader(ctx)
	if err != nil {
		return nil, err
	}
	defer taken()
	// The cache keeps nothing of it, but accounts for the time of reading.
	read, err := worker.Cached(ctx, "packed/"+p.key(), func() (cachedPiece, error) {
		packed, err := r.Packed(ctx, p.Plan, p.Source.Which, p.Number)
		return cachedPiece{packed: packed, once: true}, explain(err)
	})
	return read.packed, err
}

// cachedPiece is a piece as a worker's cache sees it. It has rows, or else is packed.
type cachedPiece struct {
	rows   *feature.Rows
	packed *dataset.Packed
	once   bool
}

// Bytes makes a piece that is read only once too large for any cache, where it would take memory for nothing.
func (c cachedPiece) Bytes() int {
	if c.once {
		return math.MaxInt / 2
	}
	return c.rows.Bytes()
}

// divide splits the rows into the training, held-out and test parts.
func (d *prepared) divide(division dataset.Division) {
	d.train = newPart(d.Train.Found, division)
	d.train.Interleave = d.Train.Found.Interleave(1)
	d.test = newPart(d.Test.Found, dataset.Division{})
	d.heldOut = newPart(d.Validation.Found, dataset.Division{})
	if d.Validation.Found == nil {
		d.heldOut = d.train
		d.heldOut.Which = dataset.HeldOut
	}
}

// share lets a number of fits read the data at once.
func (d *prepared) share(fits int) {
	d.train.Passes, d.heldOut.Passes, d.test.Passes = fits, fits, fits
}

// publish offers each part's datasetInfo to the workers.
func (d *prepared) publish(c *coordinator.Coordinator) (err error) {
	for _, p := range []*part{&d.train, &d.heldOut, &d.test} {
		if p.found == nil {
			continue
		}
		if p.Info, err = broadcastInfo(c, p.found, d.groupedEncoding()); err != nil {
			return err
		}
		if p.Info != d.train.Info {
			d.train.Later = append(d.train.Later, p.Info)
		}
	}
	return nil
}

func broadcastInfo(c *coordinator.Coordinator, found *dataset.Description, enc *feature.Encoding) (closure.Blob, error) {
	content, err := codec.EncodeAnySize(datasetInfo{found, enc})
	if err != nil {
		return closure.Blob{}, err
	}
	return c.Broadcast(content)
}

// infos holds each datasetInfo that a worker has decoded. All who use one share it, so it must not be changed.
var infos = worker.NewResource(func(ctx context.Context, blob closure.Blob) (datasetInfo, error) {
	content, err := worker.Fetch(ctx, blob)
	if err != nil {
		return datasetInfo{}, err
	}
	return codec.Decode[datasetInfo](content)
})

// reader reads the files of one datasetInfo on a worker.
type reader struct {
	*dataset.Reader
	encoding *feature.Encoding
}

var readers = worker.NewResource(func(ctx context.Context, info closure.Blob) (reader, error) {
	g, err := infos.Get(ctx, info)
	if err != nil {
		return reader{}, err
	}
	r, err := dataset.Open(g.Found, g.Encoding)
	if err != nil {
		return reader{}, explain(err)
	}
	if err := r.Check(ctx); err != nil {
		return reader{}, explain(fmt.Errorf("this worker does not see the data as the scan did: %w", err))
	}
	return reader{r, g.Encoding}, nil
})
