package train

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/follow/files"
	"github.com/muster/muster/train/internal/follow/kafka"
)

// Follow says how to train on a stream that never ends. It takes effect with Data.Follow.
type Follow struct {
	SampleRows  int64
	SampleWait  time.Duration
	RecentRows  int
	MaxBadShare float64
	FileOptions
	Kafka KafkaOptions
}

// FileOptions has a field for each key of the follow section that is about files.
type FileOptions files.Options

// KafkaOptions has a field for each key of the kafka section.
type KafkaOptions kafka.Options

func (f *Follow) settings() setting.Table {
	own := setting.Table{
		{Key: "follow.sample_rows", To: &f.SampleRows, Default: 2000, Min: int64(1), Max: int64(1_000_000),
			Help: "A new model begins once the stream has this many rows to judge its columns by."},
		{Key: "follow.sample_wait", To: &f.SampleWait, Default: 5 * time.Second, Min: time.Duration(0), Max: 30 * 24 * time.Hour,
			Help: "With fewer rows, it begins this long after the first of them were seen."},
		{Key: "follow.recent_rows", To: &f.RecentRows, Default: 10_000, Min: 1, Max: 1_000_000,
			Help: "How many of the latest rows the metrics and the share of bad rows are of."},
		{Key: "follow.max_bad_share", To: &f.MaxBadShare, Default: 0.05, Min: 0, Max: 1,
			Help: "The share of the recent rows that may be skipped as bad. 0 allows none, and 1 any number."},
	}
	return slices.Concat(own, f.fileSettings(), f.kafkaSettings())
}

func (f *Follow) fileSettings() setting.Table  { return (*files.Options)(&f.FileOptions).Settings() }
func (f *Follow) kafkaSettings() setting.Table { return (*kafka.Options)(&f.Kafka).Settings() }

// topic returns the topic that the job follows, or nil if it follows files.
func (c Config) topic() *kafka.Config {
	if !slices.ContainsFunc(c.Data.Train, kafka.Names) {
		return nil
	}
	topic := kafka.Config{URL: c.Data.Train[0], Options: kafka.Options(c.Follow.Kafka), Data: dataset.Options(c.Data.DataOptions)}
	return new(topic.Absolute())
}

// checkSource checks where the training rows come from, and the settings for following them.
func (c Config) checkSource() error {
	topic := c.topic()
	switch {
	case topic != nil && !c.Data.Follow:
		return setting.Invalid("data.train: a Kafka topic has no end, so it needs --follow")
	case !c.Data.Follow:
		return checkLocations("data.train", c.Data.Train...)
	case slices.Contains(c.Data.Train, "-"):
		return setting.Invalid("data.train: standard input cannot be read again after a fault, so it cannot be followed")
	case c.Data.Task == string(feature.Retrieval) && c.Train.Mode == modeSync:
		return errSyncRetrieval
	case topic != nil && len(c.Data.Train) > 1:
		return setting.Invalid("data.train: a job follows one Kafka topic and nothing else")
	}
	if err := cmp.Or(c.Follow.settings().Check(), c.Publish.settings().Check()); err != nil {
		return err
	}
	if topic != nil {
		return topic.Check()
	}
	return checkLocations("data.train", c.Data.Train...)
}

var errSyncRetrieval = setting.Invalid(
	"train.mode: retrieval follows a stream only in async mode, as a round cannot add items to the catalog")

const (
	streamNotSwept = "a sweep ranks trials that have ended, and a job that follows a stream has no end"
	streamOnePass  = "a job that follows a stream trains once on each row and never ends"
	streamScored   = "a job that follows a stream scores each row before it trains on it, and has no other rows to score"
)

// notForStreams says, by key, why a job that follows a stream has no use for a setting.
var notForStreams = map[string]string{
	"data.test": streamScored, "data.validation": streamScored, "train.hold_out": streamScored,
	"train.epochs": streamOnePass, "train.max_epochs": streamOnePass, "train.patience": streamOnePass, "train.schedule": streamOnePass,
	"data.shuffle_bytes": "a job that follows a stream trains on rows in their order",
	"data.max_bad_rows":  "a job that follows a stream limits bad rows by follow.max_bad_share",
	"model.keep_values":  "a job that follows a stream keeps no column's values",
}

// unusedByFollowing lists the stated keys that are idle because the job follows a stream, or because it does not.
func (c Config) unusedByFollowing() (unused []UnusedSetting) {
	for _, s := range c.settings().Where(isStated) {
		if cause := c.whyIdleByFollowing(s.Key); cause != "" {
			unused = append(unused, UnusedSetting{s.Key, cause})
		}
	}
	return unused
}

func (c Config) whyIdleByFollowing(key string) string {
	section, _, _ := strings.Cut(key, ".")
	_, isForFiles := c.Follow.fileSettings().Find(key)
	switch {
	case !c.Data.Follow:
		return when(slices.Contains([]string{"follow", "kafka", "publish"}, section), "it is for a job with --follow")
	case section == "kafka":
		return when(c.topic() == nil, "the job follows files, and no Kafka topic")
	case isForFiles:
		return when(c.topic() != nil, "it is for files, and the job follows a Kafka topic")
	case key == "data.check":
		return when(c.Train.InitFrom == "", streamScored)
	case strings.HasPrefix(key, "follow.sample_"):
		return when(c.Train.InitFrom != "", "with train.init_from the columns are those of the earlier model")
	}
	return notForStreams[key]
}
