package monitor

// Job holds the figures of a coordinator's status that are exported as metrics.
type Job struct {
	// States has 1 for the job's state and 0 for the others.
	States                                    map[string]float64
	Waiting, CheckpointFailing, ConfigRefused bool
	Restarts, Fallbacks                       int64
	Planned, Applied, BadRows                 int64
	Metrics                                   map[string]float64
	// Nodes counts the nodes by role, and Trials counts the trials by state.
	Nodes, Trials map[string]float64
	// Replicas is the number of copies wanted of each partition.
	Replicas, Partitions, SingleCopy int
	Moving                           bool
	Time                             Time
	// Following is nil unless the job follows a stream.
	Following *Following
}

// Time is the seconds that closures have spent on each activity.
type Time struct{ Reading, Pulling, Computing, Pushing float64 }

func (j *Job) collect(out sink) {
	out.gaugesBy("state", "job_state", "1 for the state that the job is in.", j.States)
	out.gauge("job_waiting", "1 while the job lacks servers, a worker or the first rows of a stream.", oneIf(j.Waiting))
	out.counter("job_restarts_total", "Times that the coordinator has been started again, over the job's whole life.", j.Restarts)
	out.gauge("job_examples_planned", "Examples that the job is to train on.", float64(j.Planned))
	out.gauge("job_examples_applied",
		"Examples that the servers have applied. It falls when the job goes back to a checkpoint.", float64(j.Applied))
	out.gauge("job_bad_rows", "Rows of the data that were skipped.", float64(j.BadRows))
	out.gaugesBy("name", "job_metric", "The metrics in the job's status.", j.Metrics)
	out.gaugesBy("role", "job_nodes", "Live nodes.", j.Nodes)
	out.gaugesBy("state", "job_trials", "Trials of a sweep.", j.Trials)
	out.gauge("job_replicas", "Copies wanted of each partition.", float64(j.Replicas))
	out.gauge("job_partitions", "Partitions that the servers hold.", float64(j.Partitions))
	out.gauge("job_single_copy_partitions", "Partitions that have only one copy.", float64(j.SingleCopy))
	out.gauge("job_partitions_moving", "1 while copies are being made or moved.", oneIf(j.Moving))
	out.gauge("job_checkpoint_failing", "1 if the latest checkpoint failed.", oneIf(j.CheckpointFailing))
	out.gauge("job_config_refused", "1 if the job file on disk is not the one in force.", oneIf(j.ConfigRefused))
	out.counter("job_scheduling_fallbacks_total", "Closures whose scheduling profile failed.", j.Fallbacks)
	out.time("job_busy_seconds_total", "Time that all closures have spent, by activity.", j.Time)
	if j.Following != nil {
		j.Following.collect(out)
	}
}
