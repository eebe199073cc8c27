// Package jobfile resolves a YAML job file and the flags above it into a job's
// settings, and follows edits to the file while the job runs.
//
// Its keys are those that job.Config and train.Config declare, as package setting describes. docs/configuration.md is the manual.
package jobfile
