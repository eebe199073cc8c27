// Package meter counts what one node does, for its probes, its metrics and the job's status.
package meter

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/pb"
)

// Meter holds one node's counters. It is safe for concurrent use, and its counts only rise.
type Meter struct {
	// Ready says that a worker or a server has a session, or that a coordinator takes nodes in.
	Ready atomic.Bool
	// Sessions counts the times that the node has joined a coordinator.
	Sessions atomic.Int64
	// Refused counts the connections that failed to prove that they belong to the job.
	Refused atomic.Int64

	// Closures counts a worker's attempts, and Failures those that returned an error.
	Closures, Failures atomic.Int64
	// These are the nanoseconds that its closures have spent on each kind of work.
	Reading, Pulling, Computing, Pushing atomic.Int64

	// Received and Sent are the bytes of a server's pulls and pushes.
	Received, Sent atomic.Int64
	// Shared is how many of those lay in shared memory.
	Shared atomic.Int64

	// usage is the latest sample. sampled and busy are the process's age and processor time when it was taken.
	sampling      sync.Mutex
	usage         *pb.Usage
	sampled, busy time.Duration
}
