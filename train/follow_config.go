package train

import (
	"slices"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/follow/files"
	"github.com/muster/muster/train/internal/follow/kafka"
)

// Follow says how to train on a stream that never ends.
type Follow struct {
	FileOptions
	Kafka KafkaOptions
}

// FileOptions has a field for each key of the follow section that is about files.
type FileOptions files.Options

// KafkaOptions has a field for each key of the kafka section.
type KafkaOptions kafka.Options

func (f *Follow) settings() setting.Table {
	return slices.Concat((*files.Options)(&f.FileOptions).Settings(), (*kafka.Options)(&f.Kafka).Settings())
}
