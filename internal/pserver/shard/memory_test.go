package shard_test

import (
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/params/frame"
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
