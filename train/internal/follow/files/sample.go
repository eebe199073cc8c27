package files

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/find"
	"github.com/muster/muster/internal/storage/jobdir"
	"github.com/muster/muster/internal/wait"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/source"
)

const (
	// A sample ends once it has so many files or bytes.
	sampleFiles, sampleBytes = 4096, 32 << 20
	// sampleFolder is in the job's folder.
	sampleFolder = "sample"
)

// sample is what is known of the oldest files.
type sample struct {
	files   map[string]sampled
	deleted bool
}

// sampled is one version of a file, which stands in the sample itself or as a copy of its first whole records.
type sampled struct {
	version find.Version
	found   source.File
	listed  dataset.Listed
	err     error
}

// Sample implements [follow.Source]. It leaves out the files that cannot be read, or that do not belong with the others.
func (s *Source) Sample(ctx context.Context) ([]dataset.Listed, error) {
	for {
		if err := s.look(ctx); err != nil {
			return nil, err
		}
		listed, err := s.gatherSample(ctx, time.Now())
		s.publish()
		if err != nil || len(listed) > 0 {
			return listed, err
		}
		if err := wait.For(ctx, s.limits.poll); err != nil {
			return nil, err
		}
	}
}

func (s *Source) gatherSample(ctx context.Context, now time.Time) (listed []dataset.Listed, err error) {
	if s.sample.files == nil {
		s.sample.files = map[string]sampled{}
	}
	maps.DeleteFunc(s.sample.files, func(path string, _ sampled) bool { return s.listed[path] == nil })
	data, oldest := dataset.Followed{Options: s.config.Data}, s.oldest(now)
	var (
		all     = make([]sampled, len(oldest))
		reading errgroup.Group
	)
	reading.SetLimit(filesAtOnce)
	for i, f := range oldest {
		all[i] = s.sample.files[f.Path]
		if all[i].listed.Path != "" && all[i].version == f.Version && all[i].err == nil {
			continue
		}
		// Copies are dear, so a closed file is taken to be finished once many have come after it.
		settled := !f.Writing && (f.Placed || now.Sub(f.since) > time.Hour || len(oldest)-i > filesAtOnce)
		reading.Go(func() error {
			all[i] = s.sampleFile(ctx, data, f, settled)
			return nil
		})
	}
	_ = reading.Wait() // Each keeps its own error.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var found []source.File
	s.outage = nil
	for i, one := range all {
		s.sample.files[oldest[i].Path] = one
		switch {
		case errors.Is(one.err, source.ErrEmpty), errors.Is(one.err, source.ErrLabelsOnly):
			oldest[i].retry = now.Add(time.Hour)
		case one.err != nil:
			s.postpone(&taking{file: oldest[i], now: now, err: one.err})
		default:
			listed, found = append(listed, one.listed), append(found, one.found)
		}
	}
	// If no file is left, the scan says what is wrong with the last, which may be an option.
	for len(listed) > 1 {
		i := data.Foreign(listed, found)
		if i < 0 {
			break
		}
		listed, found = slices.Delete(listed, i, i+1), slices.Delete(found, i, i+1)
	}
	return listed, nil
}

// oldest returns the first files that are ready, up to the bounds of a sample.
func (s *Source) oldest(now time.Time) []*file {
	ready := slices.DeleteFunc(s.ready(now), s.secondName)
	slices.SortFunc(ready, compareAge)
	var size int64
	for i, f := range ready {
		if i == sampleFiles || size >= sampleBytes {
			return ready[:i]
		}
		size += f.Size
	}
	return ready
}

// sampleFile copies a file that is huge, or that may grow while it is scanned or end in half a row. A scan would refuse either change.
func (s *Source) sampleFile(ctx context.Context, data dataset.Followed, f *file, settled bool) sampled {
	one := sampled{version: f.Version, listed: listed(f.Path)}
	if one.err = s.checkFilled(f, time.Now()); one.err != nil {
		return one
	}
	one.found, one.err = data.Detect(ctx, one.listed)
	if one.err != nil {
		return one
	}
	layout := one.found.Layout
	copiable := layout.Format != source.Parquet && layout.Format != source.IDX && layout.Charset == ""
	if copiable && (f.Size > sampleBytes || layout.Direct() && !settled) {
		one.listed.Path, one.err = s.copyTop(ctx, one.found, f)
	} else if layout.Compression != "" && f.Size <= sampleBytes {
		_, one.err = (&taking{file: f, found: one.found}).sum(ctx, 0, -1)
	}
	return one
}

// copyTop stores the first records of a file in the job's folder. The copy's name ends in the file's, so that messages make sense.
func (s *Source) copyTop(ctx context.Context, found source.File, f *file) (string, error) {
	in, err := source.OpenBytes(ctx, found, 0, 0)
	if err != nil {
		return "", err
	}
	defer in.Close()
	top, err := io.ReadAll(io.LimitReader(in, found.Layout.Start))
	if err != nil {
		return "", source.InFile(f.Path, err)
	}
	cutter := source.NewCutter(found, in)
	chunk, err := cutter.Next(sampleBytes, sampleBytes)
	if chunk.Lines == 0 && err != nil {
		return "", err
	}
	if chunk.Lines == 0 && !f.Writing && found.Layout.Textual() {
		// This is the only row, and may be whole.
		chunk = cutter.Rest()
	}
	top = append(top, chunk.Bytes...)
	hash, base := sha256.Sum256([]byte(f.Path)), storage.Base(f.Path)
	name := fmt.Sprintf("%s/copy-%x-of-%s", sampleFolder, hash[:4], plainName.ReplaceAllString(base[max(len(base)-100, 0):], "_"))
	if err := storage.Write(ctx, storage.Open(s.config.Folder), name, top); err != nil {
		return "", err
	}
	return storage.Abs(storage.Join(s.config.Folder, name))
}

var plainName = regexp.MustCompile(`[^\w.-]`)

// deleteSample removes the copies, once the encoding has been learned. If that fails, the next coordinator tries again.
func (s *Source) deleteSample(ctx context.Context) {
	if s.sample.deleted {
		return
	}
	s.sample = sample{deleted: true}
	store := storage.Open(s.config.Folder)
	names, _ := jobdir.List(ctx, store, sampleFolder)
	for _, name := range names {
		_ = store.Delete(ctx, name)
	}
	// A failure without an encoding says nothing of what happens with one.
	for _, f := range s.waiting {
		f.retry, f.trouble, f.unfit = time.Time{}, "", false
	}
}
