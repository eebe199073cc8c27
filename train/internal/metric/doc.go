// Package metric computes a model's metrics from tallies that workers fill and the coordinator merges.
package metric
