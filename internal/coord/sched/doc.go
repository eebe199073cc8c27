// Package sched decides which closure runs where, and what follows when one
// fails or its worker is lost. It owns no goroutine, socket or clock: events
// go in through methods, and work comes out in each worker's outbox and in
// [Scheduler.Tidy]. The simulation runs it as it is.
//
// The caller serialises all calls, and the callbacks run within them. It owes:
//
//   - one result for every task that it takes from an outbox, or else Lose;
//   - to deliver each Tidy to every server that is not lost, and then to call
//     Tidied. Until then a queue's error is held back, because its closures
//     could still change a parameter.
//
// A closure may run on several workers, at once or in turn. It settles once.
package sched
