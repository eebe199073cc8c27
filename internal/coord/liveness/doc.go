// Package liveness decides which workers and servers are lost, and when a
// server that joins a running job is admitted. It owns no goroutine, socket or
// clock: events go in through the methods of a [Detector], and verdicts come out
// of [Detector.Beat], [Detector.Check] and [Detector.Disconnect]. The simulation
// runs it as it is. "When a node is lost" in docs/fault-tolerance.md gives the rules.
//
// A session is one stream between a node and the coordinator. A worker lives
// and dies with its session. A server has a place in the roster, which outlasts
// its sessions, and it is judged by the coordinator's pings.
//
// The caller serialises all calls, and the callbacks run within them. It must:
//
//   - call Beat [Beats] times in each LostAfter, and never make up for a beat
//     that it missed. Silence is counted in beats, so a coordinator that was
//     frozen or starved blames no one when it wakes;
//   - carry out the verdicts in order. The detector has already applied them to
//     its own state, so it condemns a session or a server only once;
//   - report through Leave and Remove what it ends for reasons of its own.
//
// News of a session or a server that has gone is ignored.
//
// For example, with a LostAfter of 5 s a beat is 250 ms. A worker freezes, and
// each Beat adds one to its silence. From the 11th beat on, it is lost as soon as
// gossip calls it dead. At the 33rd it is lost whatever gossip says. Any message
// from it before then starts the count again.
package liveness
