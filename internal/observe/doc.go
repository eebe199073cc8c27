// Package observe groups the ways in which a job is watched. It has no code of its own.
//
//   - meter: the counters that each node keeps.
//   - monitor: a node's probes, Prometheus metrics and profiles, over HTTP.
//   - dashboard: the job's history, and the page that shows it.
//   - tensorboard: the same curves as TensorBoard's event files.
package observe
