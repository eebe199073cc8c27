// Package files follows a folder or an S3 prefix.
package files

import (
	"context"
	"errors"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/follow"
)

// Options has a field for each key of the follow section that is about files.
type Options struct{}

// Settings declares the keys.
func (o *Options) Settings() setting.Table { return nil }

// Config says what to follow.
type Config struct {
	// Paths are those of data.train.
	Paths   []string
	Options Options
	Data    dataset.Options
	// Note gets a line for a person, such as one about a late file.
	Note func(line string)
}

// Open returns a source whose cursor is before the first file. It is for the coordinator.
func Open(ctx context.Context, config Config) (follow.Source, error) {
	return nil, errors.New("SKELETON")
}

// NewReader returns a reader of the source's ranges.
func NewReader(data dataset.Options, enc *feature.Encoding) (follow.Reader, error) {
	return nil, errors.New("SKELETON")
}
