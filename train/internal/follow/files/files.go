// Package files follows folders, globs and S3 prefixes.
//
// A [find.Watcher] says which files have changed. When one is ready, the coordinator finds where its records end, and describes them as
// parts: places in the decoded bytes, each with a checksum. Workers parse them, so a part gives the same rows each time or fails.
//
// The cursor has an entry for each file: how far it was taken, and a checksum of all up to there. So a file that has changed is
// either seen to begin with what was taken, and goes on from there, or is named and left alone. Only the latest entries are stored.
// The others go into a [summary] of a few bytes each, by which a new coordinator tells them from new files.
package files

import (
	"strings"
	"time"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/dataset"
)

// Options has a field for each key of the follow section that is about files.
type Options struct {
	Quiet    time.Duration
	Marker   string
	Late     time.Duration
	SkipLost bool
}

// Settings declares the keys.
func (o *Options) Settings() setting.Table {
	return setting.Table{
		{Key: "follow.quiet", To: &o.Quiet, Default: 500 * time.Millisecond, Min: time.Duration(0), Max: 24 * time.Hour,
			Help: "How long a file that is written in place must be unchanged before it is taken. " +
				"Of one that keeps growing, the whole lines are taken this often."},
		{Key: "follow.marker", To: &o.Marker, Unset: "none",
			Help: "The name of a file, such as _SUCCESS, that a folder must have before its files are taken."},
		{Key: "follow.late", To: &o.Late, Default: 24 * time.Hour, Min: time.Duration(0), Max: 36500 * 24 * time.Hour,
			Help: "How far a file's time, or its folder's date, may be behind the newest that was taken. An older file is only reported."},
		{Key: "follow.skip_lost", To: &o.SkipLost,
			Help: "Go on without the rows of a file that was deleted or changed after it was taken, and before it was trained on."},
	}
}

func (o *Options) check() error {
	if strings.Contains(o.Marker, "/") {
		return setting.Invalid("follow.marker: must be the name of a file, with no folder")
	}
	return o.Settings().Check()
}

// Config says what to follow. A reader needs only Options and Data.
type Config struct {
	// Paths are those of data.train.
	Paths   []string
	Options Options
	Data    dataset.Options
	// Folder is the job's. The sample may be kept there.
	Folder string
	// Note gets a line for a person, such as one about a late file.
	Note func(line string)
}

// limits are fixed, except in tests.
type limits struct {
	// recent is how many entries are stored, and departed how many older files are remembered after they have gone.
	recent, departed int
	// poll is the time between two looks for news.
	poll time.Duration
	// grace is how long a name may be absent before another file of that name is a new one.
	grace time.Duration
	// gap is how long will do for a file that lacks the first and the last row of the earlier one.
	gap time.Duration
	// patience is how long a file may stay unreadable or unfinished before it is named.
	patience time.Duration
	// burst is the longest gap between files that arrive together.
	burst time.Duration
	// rest is how many times as long as it took to read a file there is no other reading of it.
	rest int
	// rows is the most in a range, and small the most bytes of a file that is read whole into memory.
	rows, small int64
}

const (
	// An arrival ends once it has so many ranges or files, and a range once it has so many parts or bytes.
	arrivalRanges, arrivalFiles = 32, 1024
	rangeParts, rangeBytes      = 256, 8 << 20
	// filesAtOnce hides the latency of S3.
	filesAtOnce = 16
	// shownProblems is how many of each kind the status names.
	shownProblems = 10
)
