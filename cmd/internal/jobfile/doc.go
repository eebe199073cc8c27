// Package jobfile turns a YAML job file and the flags above it into a job's
// settings, and follows edits to the file while the job runs.
//
// The keys are the tagged fields of job.Config and train.Config, so a new field
// there is a new key here. docs/configuration.md is the manual.
package jobfile
