package dataset

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/train/internal/source"
)

// version is the format version of a stored Description, and of the rule that divides rows into pieces.
// Version 1 had no splits; see [Scanner.Resume].
const version = 2

var errDescription = errors.New("the description of the data is damaged")

// Description is what a scan found: enough to read any piece, and to tell when the data has changed.
type Description struct {
	Version int `json:"version"`
	// Rows counts the usable rows.
	Rows int64 `json:"rows"`
	// BadRows counts the skipped rows, and FirstBadRows names the first few.
	BadRows      int64      `json:"bad_rows,omitempty"`
	FirstBadRows []RowError `json:"first_bad_rows,omitempty"`

	Files   []File           `json:"files"`
	Layouts []*source.Layout `json:"layouts"`
	// Splits cover the usable rows, in the order of the data. None is empty.
	Splits []Split `json:"splits,omitempty"`
	// Bundles deals the splits into bundles. Without it all the splits are one.
	Bundles *Bundles `json:"bundles,omitempty"`
	// Cut is set if the latest rows are held out. Period is set in the description of one side of a cut.
	Cut    *Cut    `json:"cut,omitempty"`
	Period *Period `json:"period,omitempty"`
	// Checked says, for each layout of Parquet, which columns the files' Content covers. Any other Content covers all the decoded bytes.
	Checked map[int][]bool `json:"checked,omitempty"`
	// Notes says how the data differs from that which its encoding was learned from.
	Notes []string `json:"notes,omitempty"`
}

// File is one scanned file.
type File struct {
	Path   string `json:"path"`
	Labels string `json:"labels,omitempty"`
	// FolderValues is as in [source.File].
	FolderValues []string `json:"folder_values,omitempty"`
	// Layout is an index into Description.Layouts.
	Layout int   `json:"layout"`
	Rows   int64 `json:"rows"`
	// Content describes the decoded bytes, so it stays the same if the file is compressed in another way. For Parquet see Checked.
	Content Content `json:"content"`
	// Cuts has the row groups at which the scan divided a Parquet file. Its Content is that of those ranges in turn.
	Cuts  []int64 `json:"cuts,omitempty"`
	Stamp Stamp   `json:"stamp"`
}

// Split is a part of a file that can be read without the rest, and what the scan found in it.
type Split struct {
	source.Split
	// File is an index into Description.Files.
	File int `json:"file"`
	// Rows counts the usable rows.
	Rows int64 `json:"rows"`
	// Items counts the items of lists, maps and sparse rows. It may be an estimate, as it only sizes bundles.
	Items int64 `json:"items,omitempty"`
	// Label is the mean of a number that stands for each row's label. Splits that differ in it hold different kinds of rows.
	Label float32 `json:"label,omitempty"`
	// LabelVariance is the variance of that number within the split.
	LabelVariance float32 `json:"label_variance,omitempty"`
}

func (f *File) source(layouts []*source.Layout) source.File {
	return source.File{Path: f.Path, Labels: f.Labels, Layout: layouts[f.Layout], FolderValues: f.FolderValues}
}

func (d *Description) source(i int) source.File { return d.Files[i].source(d.Layouts) }

// check guards against a description that was loaded from a damaged or newer file.
func (d *Description) check() error {
	if d.Version != version {
		return fmt.Errorf("the description of the data has version %d, and this program reads version %d", d.Version, version)
	}
	var rows int64
	for _, f := range d.Files {
		rows += f.Rows
		if f.Rows < 0 || f.Layout < 0 || f.Layout >= len(d.Layouts) || d.Layouts[f.Layout] == nil {
			return errDescription
		}
	}
	var inSplits int64
	for _, s := range d.Splits {
		inSplits += s.Rows
		if s.Rows < 1 || s.File < 0 || s.File >= len(d.Files) || s.Start < 0 || s.End < 0 {
			return errDescription
		}
	}
	if rows != d.Rows || inSplits != d.Rows || rows < 1 || rows > 1<<48 || d.Cut != nil && !d.Cut.fits(d.Splits) {
		return errDescription
	}
	return nil
}

// SameRows reports whether two scans of the same files, with other options, have found the same rows.
func (d *Description) SameRows(other *Description) bool {
	return slices.EqualFunc(d.Files, other.Files, func(f, g File) bool { return f.Rows == g.Rows }) && d.ReadsLike(other)
}

// diffLists names a file that only one of two descriptions has.
func (d *Description) diffLists(other *Description) string {
	counts := fmt.Sprintf("the data has %s and had %d", counted(int64(len(other.Files)), "file"), len(d.Files))
	more, fewer, what := other, d, "new"
	if len(d.Files) > len(other.Files) {
		more, fewer, what = d, other, "gone"
	}
	known := map[string]bool{}
	for _, f := range fewer.Files {
		known[f.Path] = true
	}
	if i := slices.IndexFunc(more.Files, func(f File) bool { return !known[f.Path] }); i >= 0 {
		return fmt.Sprintf("%s: %s is %s", counts, more.Files[i].Path, what)
	}
	return counts
}
