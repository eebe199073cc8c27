package launch

import (
	"slices"
	"time"
)

// Following says how a job that follows a stream keeps up with it.
type Following struct {
	// LagSeconds is how long the oldest row that is not trained on yet has waited, or 0 if there is none.
	LagSeconds float64 `json:"lag_s"`
	// LagFiles counts the files that are not trained on to their end, and LagRecords a topic's offsets that are not.
	LagFiles   int64 `json:"lag_files"`
	LagRecords int64 `json:"lag_records"`
	// SourceError says why the stream cannot be read just now.
	SourceError string `json:"source_error,omitempty"`

	// Files counts those that were taken. LateFiles came too late to be taken, and ChangedFiles changed other than by growing.
	Files        int64 `json:"files"`
	LateFiles    int64 `json:"late_files"`
	ChangedFiles int64 `json:"changed_files"`
	// Problems name the latest few files whose rows do not all count, and say why.
	Problems []string `json:"problems,omitempty"`
	// DeletableBefore says that no restore will need a file that was last changed before it, or a record that is older.
	DeletableBefore time.Time `json:"deletable_before,omitzero"`
	// Offsets has an entry for each partition of a topic.
	Offsets []Offsets `json:"offsets,omitempty"`

	// Metrics are those of the latest MetricRows rows, each scored before it was trained on.
	Metrics    map[string]float64 `json:"metrics,omitempty"`
	MetricRows int64              `json:"metric_rows"`

	// Published is the latest version, if there is one, and PublishError why a later one failed.
	Published    *Published `json:"published,omitempty"`
	PublishError string     `json:"publish_error,omitempty"`
}

// Offsets are a job's places in a partition of a topic. Each is the offset after a last record.
type Offsets struct {
	Partition int32 `json:"partition"`
	// Covered is in every kept checkpoint, Trained is in the parameters, and End is what the partition has committed.
	Covered int64 `json:"covered"`
	Trained int64 `json:"trained"`
	End     int64 `json:"end"`
}

// Published describes a version of the model.
type Published struct {
	Version int64     `json:"version"`
	At      time.Time `json:"at"`
	// Examples is about how many the version has learned from. With no lag, it equals the job's count once the version has them all.
	Examples int64 `json:"examples"`
}

// clone returns a copy that is fit to be written, or nil for nil.
func (f *Following) clone() *Following {
	if f == nil {
		return nil
	}
	clone := *f
	clone.Metrics, clone.Problems, clone.Offsets = finiteOnly(f.Metrics), slices.Clone(f.Problems), slices.Clone(f.Offsets)
	if f.Published != nil {
		clone.Published = new(*f.Published)
	}
	return &clone
}
