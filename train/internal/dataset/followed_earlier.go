package dataset

import (
	"context"
	"errors"
)

// OnlyFiles returns the part of a description by which its files can be recognized.
func (d *Description) OnlyFiles() *Description {
	return &Description{Version: d.Version, Files: d.Files, Layouts: d.Layouts, Checked: d.Checked}
}

// HasContent reports whether the file at a path has what was scanned in file i.
func (d *Description) HasContent(ctx context.Context, i int, path string) (bool, error) {
	file := d.source(i)
	file.Path = path
	err := verifyContent(ctx, file, &d.Files[i], d.Checked[d.Files[i].Layout])
	if _, differs := errors.AsType[*DataError](err); differs {
		return false, nil
	}
	return err == nil, err
}
