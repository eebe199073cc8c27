// Package jobdir tells the files that Muster writes in a job's folder from the user's. Package coord/records writes the records there.
package jobdir

import (
	"regexp"
	"strings"
)

// The files at the top of a job's folder.
const (
	StatusFile  = "status.json"
	JobFileCopy = "job-file.json"
	LockFile    = "lock"
	SecretFile  = "local-secret"
	StopFile    = "stop"
	ScaleFile   = "scale"
)

// JobRecord is a file that every job's folder has.
const JobRecord = "records/job"

const (
	// A file is written under a draft's name and then renamed, so a crash can leave one.
	draftPattern  = `\.draft-[A-Z2-7]{8}`
	valuesPattern = `values-[0-9a-f]{32}\.safetensors`
	modelPattern  = `(model\.(json|safetensors)|` + valuesPattern + `)`
	shardPattern  = `shard-[0-9a-f]{32}\.safetensors`
	trialPattern  = `trial-[0-9a-f]{16}`
	logPattern    = `logs/(supervisor|coordinator|(worker|ps)-\d+)\.log(\.old)?`
)

// written is exact to the digit, because a file that merely looks like Muster's, such as checkpoints/01-31/w.pt, is the user's.
var written = regexp.MustCompile(`^(` + strings.Join([]string{
	`status\.json|job-file\.json|lock|local-secret|stop|scale`,
	`\.status\.json-\d+`,
	logPattern,
	`records/(job|(claim|adoption|state|map)-\d{8}|probe-[A-Z2-7]{26})`,
	`records/feed-[0-9a-f]{16}-[0-9a-f]{16}-\d{8}-\d{12}`,
	`checkpoints/\d{8}-\d{10}/(manifest|server-\d+)`,
	`history/\d{8}\.json`,
	`tensorboard/(.+/)?events\.out\.tfevents\.\d{8}\.\d{8}`,
	`(model|trials/` + trialPattern + `)/` + modelPattern,
	`(\.model|trials/\.` + trialPattern + `)` + draftPattern + `(-old)?/` + modelPattern,
	`values/` + valuesPattern,
	`versions/(\d{12}\.json|rows-\d{8}-\d{10}-\d+|model-[0-9a-f]{32}\.json|` + valuesPattern + `)`,
	`sample/copy-[0-9a-f]{8}-of-[\w.-]+`,
	`kafka/(sample\.(jsonl|tfrecord)|start\.json)`,
	// A program chooses the folder for a table's shards.
	`(.+/)?` + shardPattern,
}, "|") + `)(` + draftPattern + `)?$`)

// Written reports whether Muster writes a file of this name, which is relative to a job's folder and has slashes.
// Muster never changes or deletes a file of any other name.
func Written(name string) bool { return written.MatchString(name) }
