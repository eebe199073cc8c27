package saved

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/jobdir"
	"github.com/muster/muster/internal/storage/versions"
	"github.com/muster/muster/train/internal/catalog"
	"github.com/muster/muster/train/internal/feature"
)

var valuesName = regexp.MustCompile(`^values-[0-9a-f]{32}\.safetensors$`)

// ValuesFile describes the file that keeps the values of one column. Like a shard it is named by its content, so a new model's
// can lie beside the old one's. No score depends on it, so it has a version of its own.
type ValuesFile struct {
	Version int    `json:"version"`
	Column  string `json:"column"`
	// Field is an index into the encoding's fields.
	Field    int    `json:"field"`
	Count    int    `json:"count"`
	Features bool   `json:"features,omitempty"`
	File     string `json:"file"`
	Bytes    int    `json:"bytes"`
	SHA256   string `json:"sha256"`

	content []byte `cbor:"-"`
	// unread is why [Open] could not read the content.
	unread error `cbor:"-"`
}

// NewValuesFile encodes the values of a field.
func NewValuesFile(enc *feature.Encoding, field int, values *catalog.Values) (ValuesFile, error) {
	content, err := values.Encode()
	sum := idOf(content)
	return ValuesFile{
		Version: catalog.Version, Column: enc.Columns[enc.Fields[field].Column].Name, Field: field,
		Count: values.Len(), Features: values.Features != nil,
		File: "values-" + sum[:32] + ".safetensors", Bytes: len(content), SHA256: sum, content: content,
	}, err
}

// Content returns the bytes of a file that is new or has been read.
func (f ValuesFile) Content() []byte { return f.content }

// Read gets the file's content from dir, and checks it.
func (f *ValuesFile) Read(ctx context.Context, dir string) error {
	switch {
	case f.Version != catalog.Version:
		return fmt.Errorf("the values of column %q have format version %d, and this build reads version %d",
			f.Column, f.Version, catalog.Version)
	case !valuesName.MatchString(f.File):
		return fmt.Errorf("%s gives the values of column %q the file %q", descriptionFile, f.Column, f.File)
	}
	content, err := storage.Read(ctx, storage.Open(dir), f.File)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the values of column %q are gone, so the model was copied in part or is being replaced: %w", f.Column, err)
	} else if err != nil {
		return err
	}
	if len(content) != f.Bytes || idOf(content) != f.SHA256 {
		return fmt.Errorf("%s, which has the values of column %q, is damaged: its size or SHA-256 differs from that in %s",
			storage.Join(dir, f.File), f.Column, descriptionFile)
	}
	f.content = content
	return nil
}

// ReadBeside is Read for a dir that may be either a model's folder or that of its job.
func (f *ValuesFile) ReadBeside(ctx context.Context, dir string) error {
	err := f.Read(ctx, dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = f.Read(ctx, storage.Join(dir, Folder))
	}
	if errors.Is(err, fs.ErrNotExist) && f.Read(ctx, storage.Join(dir, versions.Folder)) == nil {
		return nil
	}
	return err
}

// Decode returns the values in a file that is new or has been read, or in one of a model from [Open].
func (f ValuesFile) Decode(enc *feature.Encoding) (*catalog.Values, error) {
	if f.unread != nil {
		return nil, f.unread
	}
	values, err := catalog.Decode(f.content)
	if err == nil {
		err = values.Check(enc)
	}
	if err != nil {
		return nil, fmt.Errorf("%s, which has the values of column %q: %w", f.File, f.Column, err)
	}
	return values, nil
}

// PutValues writes files that are new or have been read to dir.
func PutValues(ctx context.Context, dir string, files []ValuesFile) error {
	for _, f := range files {
		if err := jobdir.Verify(ctx); err != nil {
			return err
		}
		if err := storage.Open(dir).Put(ctx, f.File, f.writeTo); err != nil {
			return err
		}
	}
	return nil
}

func (f ValuesFile) writeTo(w io.Writer) error {
	_, err := w.Write(f.content)
	return err
}

// PruneValues removes the files of values in dir that are not listed. It ignores failures, which only waste space.
func PruneValues(ctx context.Context, dir string, files []ValuesFile) {
	_ = remove(ctx, dir, func(name string) bool {
		return valuesName.MatchString(name) && !slices.ContainsFunc(files, func(f ValuesFile) bool { return f.File == name })
	})
}

// readValues reads all the model's values. A model can score without them, so a file keeps its failure until someone needs it.
func (m *Model) readValues(ctx context.Context) {
	for i := range m.Values {
		m.Values[i].unread = m.Values[i].Read(ctx, m.dir)
	}
}
