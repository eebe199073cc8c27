// Package route forwards to packages sched and coord until its last importer has moved.
package route

import (
	"github.com/muster/muster/internal/coord"
	"github.com/muster/muster/internal/coord/sched"
)

// These have moved to package sched.
type (
	Profile   = sched.Profile
	Profiles  = sched.Profiles
	Candidate = sched.Candidate
)

// Register has moved to package coord.
var Register = coord.RegisterScorer
