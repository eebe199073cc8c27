package files

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/source"
)

// A warm start passes over what the earlier job has trained on. A file that begins with one of that job's gets the entry that it would
// have if this job had taken so much of it, and goes on from there as any other does.

const earlierReplaced = "warning: %s: the file no longer begins with what the earlier job trained on under this name, " +
	"so all its rows count, also any that it had then"

// earlierFiles finds an earlier job's files by their paths, and by their stored sizes in case they were moved.
type earlierFiles struct {
	byPath map[string][]earlierFile
	bySize map[int64][]earlierFile
}

type earlierFile struct {
	*dataset.File
	scan  *dataset.Description
	index int
}

func (e earlierFile) sum() checksum {
	return checksum(e.Content.CRC32)<<32 | checksum(e.Content.Castagnoli)
}

// PassOver leaves out the rows of an earlier job's files. It must be called before Next, on every start.
func (s *Source) PassOver(scan *dataset.Description) {
	if s.earlier.byPath == nil {
		s.earlier = earlierFiles{map[string][]earlierFile{}, map[int64][]earlierFile{}}
	}
	for i := range scan.Files {
		if e := (earlierFile{&scan.Files[i], scan, i}); e.Rows > 0 {
			s.earlier.byPath[e.Path] = append(s.earlier.byPath[e.Path], e)
			s.earlier.bySize[e.Stamp.Size] = append(s.earlier.bySize[e.Stamp.Size], e)
		}
	}
}

func (s *Source) tellOfEarlier(f *file) {
	if !s.toldEarlier {
		const line = "passing over the rows that the earlier job has trained on, in %s and the rest of its %d files; rows added since count"
		s.config.Note(fmt.Sprintf(line, f.Path, len(s.earlier.byPath)))
	}
	s.toldEarlier = true
}

func (f *file) stamp() dataset.Stamp {
	return dataset.Stamp{Size: f.Size, Modified: cmp.Or(f.Revision, f.Modified)}
}

// candidates returns the earlier files that a file may begin with, longest first: those that it is named after, and those of its stamp.
func (all earlierFiles) candidates(f *file) (found []earlierFile) {
	for _, path := range append(stems(f.Path), f.Path) {
		found = append(found, all.byPath[path]...)
	}
	if slices.ContainsFunc(found, func(e earlierFile) bool { return e.Path == f.Path && e.Stamp == f.stamp() }) {
		return slices.DeleteFunc(found, func(e earlierFile) bool { return e.Path != f.Path || e.Stamp != f.stamp() })
	}
	for _, e := range all.bySize[f.Size] {
		// An object's stamp is a hash of its content, which other events may share.
		renamed := f.Revision == 0 && e.Stamp == f.stamp()
		if renamed && sameFolderColumns(e.Path, f.Path) {
			found = append(found, e)
		}
	}
	slices.SortStableFunc(found, func(a, b earlierFile) int { return cmp.Compare(b.Content.Bytes, a.Content.Bytes) })
	return found
}

// passOverEarlier moves a new file's entry past the rows of an earlier job, and reports whether those are all that it has.
func (t *taking) passOverEarlier(ctx context.Context) (all bool, err error) {
	if t.was.Taken > 0 {
		return false, nil
	}
	f, isParquet := t.file, t.found.Layout.Format == source.Parquet
	sums := map[int64]checksum{}
	for _, e := range t.source.earlier.candidates(f) {
		untouched := e.Path == f.Path && e.Stamp == f.stamp()
		begins := untouched
		switch size := e.Content.Bytes; {
		case untouched, isParquet != (e.scan.Layouts[e.Layout].Format == source.Parquet):
		case isParquet:
			begins, err = e.scan.HasContent(ctx, e.index, f.Path)
		default:
			if _, known := sums[size]; !known {
				sums[size], err = t.sum(ctx, 0, size)
			}
			begins = sums[size] == e.sum()
		}
		if err != nil {
			return false, err
		}
		if begins {
			return untouched || isParquet, t.skip(ctx, e)
		}
	}
	t.replacesEarlier = len(t.source.earlier.byPath[f.Path]) > 0
	return false, nil
}

// skip goes on as if an earlier file's rows had been taken.
func (t *taking) skip(ctx context.Context, e earlierFile) (err error) {
	f, layout := t.file, t.found.Layout
	past := entry{Path: f.Path, Version: f.Version}
	if layout.Format == source.Parquet {
		for _, group := range t.found.RowGroups {
			past.Taken += group.Rows
		}
		past.Sum, err = fingerprint(ctx, f.Path, f.Size, t.held)
		past.Lead = past.Sum
	} else {
		// The scan counted only good rows, so the lines that messages name may be too low by its bad and blank ones.
		past.Taken, past.Sum, past.Lines = e.Content.Bytes, e.sum(), layout.StartLine+e.Rows
		past.Lead, err = t.firstRowSum(ctx)
	}
	if err == nil && layout.Textual() && layout.Direct() {
		var last checksum
		last, err = t.sum(ctx, past.Taken-1, 1)
		past.Open = last != checksum(0).with([]byte{layout.Newline})
	}
	if err == nil {
		t.was, t.entry, t.passedOver = past, past, true
	}
	return err
}

// firstRowSum returns the Lead that the file's entry would get.
func (t *taking) firstRowSum(ctx context.Context) (checksum, error) {
	trial := &taking{source: t.source, file: t.file, found: t.found, held: t.held}
	in, err := trial.open(ctx)
	if err != nil {
		return 0, err
	}
	defer in.Close()
	chunk, err := in.Next(t.source.limits.rows, rangeBytes/2)
	if chunk.Lines == 0 {
		chunk = in.Rest()
	}
	trial.add(chunk)
	return trial.entry.Lead, err
}
