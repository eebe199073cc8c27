// Package kafka follows a topic.
package kafka

import (
	"context"
	"errors"
	"strings"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/follow"
)

// Names reports whether a location is a topic.
func Names(location string) bool { return strings.HasPrefix(location, "kafka://") }

// Options has a field for each key of the kafka section. They reach the workers and the job's folder, so none holds a secret.
type Options struct{}

// Settings declares the keys.
func (o *Options) Settings() setting.Table { return nil }

// Config says what to follow. It is plain data.
type Config struct {
	// URL is kafka://HOST:PORT/TOPIC.
	URL     string
	Options Options
	Data    dataset.Options
}

// Check refuses a bad URL or bad options, without asking a broker.
func (c Config) Check() error { return nil }

// Open returns a source whose cursor is before the first record. It is for the coordinator. Its sample may be kept in the job's folder.
func Open(ctx context.Context, config Config, jobFolder string, note func(line string)) (follow.Source, error) {
	return nil, errors.New("SKELETON")
}

// NewReader returns a reader of the source's ranges.
func NewReader(config Config, enc *feature.Encoding) (follow.Reader, error) {
	return nil, errors.New("SKELETON")
}
