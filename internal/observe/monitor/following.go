package monitor

import "time"

// Following holds the figures of a job that follows a stream.
type Following struct {
	LagSeconds                     float64
	LagFiles, LagRecords           int64
	Files, LateFiles, ChangedFiles int64
	SourceFailing, PublishFailing  bool
	Metrics                        map[string]float64
	MetricRows                     int64
	// Version is 0 until one has been published.
	Version, VersionExamples int64
	VersionAge               time.Duration
}

func (f *Following) collect(out sink) {
	out.gauge("follow_lag_seconds", "How long the oldest row that is not trained on yet has waited.", f.LagSeconds)
	out.gauge("follow_lag_files", "Files that are not trained on to their end.", float64(f.LagFiles))
	out.gauge("follow_lag_records", "Offsets of the topic that are not trained on.", float64(f.LagRecords))
	out.gauge("follow_source_failing", "1 while the stream cannot be read.", oneIf(f.SourceFailing))
	out.counter("follow_files_total", "Files that were taken.", f.Files)
	out.gauge("follow_late_files", "Files that came too late, and have not counted since.", float64(f.LateFiles))
	out.counter("follow_changed_files_total", "Files that changed, other than by growing, after they were taken.", f.ChangedFiles)
	out.gaugesBy("name", "follow_metric", "The metrics of recent rows, each scored before it was trained on.", f.Metrics)
	out.gauge("follow_metric_rows", "How many rows those metrics are of.", float64(f.MetricRows))
	out.gauge("follow_publish_failing", "1 if the latest version could not be published.", oneIf(f.PublishFailing))
	if f.Version == 0 {
		return
	}
	out.gauge("follow_version", "The number of the latest version.", float64(f.Version))
	out.gauge("follow_version_age_seconds",
		"The time since that version was cut. It also grows while no rows arrive.", f.VersionAge.Seconds())
	out.gauge("follow_version_examples", "Examples that the version has learned from.", float64(f.VersionExamples))
}
