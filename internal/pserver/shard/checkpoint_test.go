package shard_test

import (
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/storagetest"
)

func TestTheLedgerIsRestoredWithItsPartition(t *testing.T) {
	s := newServer(t, &storagetest.Memory{})
	wantCode(t, s.step(frame.Header{}), codes.OK)
	// An open round is no part of a checkpoint.
	wantCode(t, s.step(frame.Header{Round: 1, Seq: 5}), codes.OK)
	sections := s.must(snapshot("file")).Sections
	wantCode(t, s.step(frame.Header{Seq: 1}), codes.OK)
	s.must(restore(sections))
	s.wantSteps(1)
	for seq := range uint64(2) {
		wantCode(t, s.step(frame.Header{Seq: seq}), codes.OK)
	}
	s.must(commit(1, 6, 1))
	s.wantSteps(2)
}

func TestAnyDamageToASectionIsDataLossAndLeavesTheServerEmpty(t *testing.T) {
	store := &storagetest.Memory{}
	s := newServer(t, store)
	wantCode(t, s.step(frame.Header{}), codes.OK)
	sections := s.must(snapshot("file")).Sections
	whole, err := storage.Read(t.Context(), store, "file")
	wantCode(t, err, codes.OK)
	for at := int(sections[0].Offset); at < len(whole); at++ {
		low, high := slices.Clone(whole), slices.Clone(whole)
		low[at] ^= 1
		high[at] ^= 0xff
		for _, damaged := range [][]byte{low, high, whole[:at]} {
			wantCode(t, storage.Write(t.Context(), store, "file", damaged), codes.OK)
			_, err := s.control(restore(sections))
			wantCode(t, err, codes.DataLoss)
			if summary := s.install(1); summary.Lineage != 0 || len(summary.Partitions) > 0 {
				t.Fatalf("byte %d: the server holds %v", at, summary)
			}
		}
	}
}

func TestASnapshotDuringInsertsHasEachRowWithItsState(t *testing.T) {
	store := &storagetest.Memory{}
	s := newServer(t, store)
	// Three gradients of 1 move a row by 1, 1.5 and 1.75.
	momentum := &pb.Optimizer{Kind: pb.Optimizer_MOMENTUM, Rate: 1, Beta1: 0.5}
	v := &pb.Variable{Id: 4, Name: "moving", Kind: pb.Variable_TABLE, Size: 2, Optimizer: momentum}
	moving := &pb.Catalog{Variables: []*pb.Variable{v}}
	s.must(configure(moving))
	// Key k is in pushes k-2 to k.
	push := func(to *server, seq uint64) error {
		return to.do(frame.Header{Seq: seq}, shardtest.Floats(frame.Push, v, []uint64{seq, seq + 1, seq + 2}, []float32{1, 1, 1, 1, 1, 1}))
	}
	const pushes = 2000
	var pusher sync.WaitGroup
	due := make(chan string, pushes)
	pusher.Go(func() {
		defer close(due)
		for seq := range uint64(pushes) {
			if seq%250 == 100 {
				due <- strconv.FormatUint(seq, 10)
			}
			if err := push(s, seq); err != nil {
				t.Error(err)
			}
			runtime.Gosched()
		}
	})
	defer pusher.Wait()
	var snapshots [][]*pb.Section
	for file := range due {
		snapshots = append(snapshots, s.must(snapshot(file)).Sections)
	}
	// If a row, its velocity and its ledger agree, then running everything again ends where the original did.
	for _, sections := range snapshots {
		again, from := newServer(t, store), restore(sections)
		from.GetRestore().Catalog = moving
		again.must(from)
		for seq := range uint64(pushes) {
			wantCode(t, push(again, seq), codes.OK)
		}
		for key, row := uint64(2), make([]float32, 2); key < pushes; key++ {
			pull := shardtest.Floats(frame.Pull, v, []uint64{key}, row)
			if err := again.do(frame.Header{}, pull); err != nil || row[0] != -4.25 || row[1] != -4.25 {
				t.Fatalf("row %d is %v, %v", key, row, err)
			}
		}
	}
}

func TestASnapshotStopsWhenItsGenerationEnds(t *testing.T) {
	var s *server
	s = newServer(t, storagetest.Faulty{Store: &storagetest.Memory{}, Plan: func(storagetest.Op) storagetest.Fault {
		s.install(2)
		return storagetest.None
	}})
	_, err := s.control(snapshot("file"))
	wantCode(t, err, codes.FailedPrecondition)
}
