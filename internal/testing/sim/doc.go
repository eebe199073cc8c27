// Package sim tests the promise that every example counts exactly once. It
// runs the real sched, liveness, recovery, records, publish, shard and placement in a simulated
// cluster, where one seed decides every delay and every fault. It holds tests only.
//
// Messages are lost, late and repeated. Coordinators, workers and servers
// crash and freeze; a frozen one wakes after it has been replaced. Storage
// operations fail, checkpoints are damaged, and a restart may get other
// servers. With one copy of each partition or several, servers join, drain and
// are cut off. The program trains by passes, by rounds or by hand, or follows a feed whose
// source deletes what checkpoints cover. At the end each push must be in the parameters once,
// and a model trained in rounds must equal an undisturbed one to the bit.
//
// Half of the schedules carry payloads in their messages, as TCP does, and half in the real arenas of package shm. Bytes are
// overwritten as soon as their receiver has answered, a resend takes a new stream while the old one may still deliver,
// and workers die with a frame half written.
//
// A program that follows a feed may publish versions, whose files may be damaged. Each must lie between the servers' states
// before and after its cut, and be the same by its changes as when it is opened. The last must equal the servers to the bit.
//
// The coordinator loses nodes by the verdicts of liveness, while gossip spreads false
// rumours and single links break. A verdict against a healthy node fails the schedule.
//
// The sockets, the client and the coordinator's own goroutines are stand-ins.
// The integration tests cover the real ones.
//
//	go test ./internal/testing/sim -schedules 1000000     more seeds
//	go test ./internal/testing/sim -transport shared      all in shared memory, or with tcp none
//	go test ./internal/testing/sim -v -replay 17          one schedule, with its story
//
// TestMutantsAreCaught disables each safeguard in a copy of the code, and
// requires the simulation to notice.
package sim
