// Package integration tests Muster as users run it. The tests build the
// binaries once, start them as real processes and send them real signals. They need Linux.
//
// Beside the four binaries they run internal/program, a program on job.Main whose
// closures stop at a gate until the test lets them go, so that a fault lands at a known point.
//
//	go test ./integration                                              everything, with a short chaos run
//	MUSTER_TEST_RACE=1 go test ./integration                           with the race detector in every process
//	go test ./integration -run Chaos -timeout 1h -v -faults 500        a long chaos run
//	go test ./integration -run Chaos -v -faults 500 -chaos-seed 7      another choice of faults
//
// The network tests need root, iproute2 and nftables. Without them they are
// skipped, or fail if the variable CI is set.
package integration
