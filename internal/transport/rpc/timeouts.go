package rpc

import "time"

const (
	// PingEvery is how long a connection may be quiet before its peer is asked for a sign of life. gRPC allows no less.
	PingEvery = 10 * time.Second
	// MaxLostAfter is the most that cluster.lost_after may be.
	MaxLostAfter = time.Hour

	// dialTimeout bounds one try at an address, as a name may have moved on from one that never answers.
	dialTimeout = 5 * time.Second
	// handshakeTimeout is how long a peer has to authenticate. A node that misses it simply connects again.
	handshakeTimeout = 20 * time.Second
)

// Timeouts are how long the caller's end of a connection waits for a silent peer. A failed connection counts against
// the peer, so none of them may expire before cluster.lost_after has.
type Timeouts struct {
	// Dial is for how long an address that does not answer is tried.
	Dial time.Duration
	// Handshake bounds the dial and the handshake together. The kernel of a frozen peer still accepts connections.
	Handshake time.Duration
	// Answer bounds the wait for the answer to a ping. gRPC also gives it to the kernel, as TCP's user timeout.
	Answer time.Duration
}

// TimeoutsFor returns the timeouts of a job. A silent node is declared lost within 1.6 times lostAfter, so twice that
// setting is long enough.
func TimeoutsFor(lostAfter time.Duration) Timeouts {
	return Timeouts{
		Dial:      max(dialTimeout, lostAfter),
		Handshake: max(handshakeTimeout, 2*lostAfter),
		Answer:    max(PingEvery, 2*lostAfter),
	}
}

// SetLostAfter fits the connections that are dialled from now on to the job's cluster.lost_after.
func (n *Network) SetLostAfter(lostAfter time.Duration) { n.lostAfter.Store(int64(lostAfter)) }

func (n *Network) timeouts() Timeouts { return TimeoutsFor(time.Duration(n.lostAfter.Load())) }
