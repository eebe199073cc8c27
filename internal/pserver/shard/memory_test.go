package shard_test

import (
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
	"github.com/muster/muster/internal/storage/storagetest"
)

func TestOnlyAWriteToANewKeyGrowsATable(t *testing.T) {
	s := newServer(t, &storagetest.Memory{})
	wantCode(t, s.step(frame.Header{}), codes.OK)
	for i, c := range []struct {
		op   shardtest.Op
		want string
	}{
		{shardtest.Floats(frame.Push, table, []uint64{1, 99}, []float32{1, 1}), table.Name},
		{shardtest.Floats(frame.Set, table, []uint64{99}, []float32{1}), table.Name},
		{shardtest.Floats(frame.Push, table, []uint64{1, 2}, []float32{1, 1}), ""},
		{shardtest.Floats(frame.Pull, table, []uint64{99}, []float32{1}), ""},
		{shardtest.Add(counter, 1), ""},
	} {
		message := shardtest.Split(frame.Header{Generation: s.Generation}, make([]uint32, partitions), s.IDs, c.op)[0].Message
		aligned := compute.Bytes(make([]uint64, len(message)/8))
		copy(aligned, message)
		var request frame.Request
		_, err := request.Parse(aligned)
		if got := s.Shards[0].Grows(&request); err != nil || got != c.want {
			t.Errorf("op %d grows %q, want %q: %v", i, got, c.want, err)
		}
	}
}

func TestSettingANarrowPartIsExpectedToAddWholeRows(t *testing.T) {
	narrow := &pb.Variable{Id: 5, Name: "narrow", Kind: pb.Variable_TABLE, Size: 1, Optimizer: sgd}
	joint := &pb.Variable{Id: 6, Name: "joint", Kind: pb.Variable_TABLE, Size: 1 + wide.Size, Parts: []*pb.Variable{narrow, wide}}
	s := newServer(t, &storagetest.Memory{})
	s.must(configure(&pb.Catalog{Variables: []*pb.Variable{joint}}))
	set := shardtest.Floats(frame.Set, narrow, keys, make([]float32, len(keys)))
	var request frame.Request
	_, err := request.Parse(frame.Aligned(shardtest.Split(frame.Header{}, make([]uint32, partitions), s.IDs, set)[0].Message))
	if got, least := s.Shards[0].MostGrowth(&request), 4*len(keys)*int(joint.Size); err != nil || got < least {
		t.Errorf("the rows are expected to take %d bytes, and their weights alone take %d: %v", got, least, err)
	}
}
