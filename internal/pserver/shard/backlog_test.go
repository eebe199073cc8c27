package shard_test

import (
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
	"github.com/muster/muster/internal/storage/storagetest"
)

// wide has rows so long that a few pushes fill a backlog. With momentum, the order of its pushes shows in its weights.
var wide = &pb.Variable{
	Id: 4, Name: "wide", Kind: pb.Variable_TABLE, Size: 1024, Optimizer: &pb.Optimizer{Kind: pb.Optimizer_MOMENTUM, Rate: 1, Beta1: 0.5},
}

// pair is two shards that each hold every partition. The first is the primary until swap.
type pair struct {
	shardtest.Cluster
	t      *testing.T
	pushes uint32
}

func newPair(t *testing.T) *pair {
	p := &pair{Cluster: shardtest.NewCluster(2, &storagetest.Memory{}), t: t}
	p.Generation = 1
	p.tell(&pb.ControlRequest{Op: &pb.ControlRequest_Install{}})
	var empty []*pb.Section
	for number := range uint32(partitions) {
		empty = append(empty, &pb.Section{Partition: number})
	}
	request := restore(empty)
	request.GetRestore().Catalog, request.GetRestore().Map = &pb.Catalog{Variables: []*pb.Variable{wide}}, p.mapOf(1, 0, 1)
	p.tell(request)
	return p
}

func (p *pair) tell(request *pb.ControlRequest) {
	p.t.Helper()
	wantCode(p.t, shardtest.FirstFailure(p.Each(p.t.Context(), func(int) *pb.ControlRequest { return request })), codes.OK)
}

func (p *pair) mapOf(version uint64, copies ...uint32) *pb.Map {
	return &pb.Map{
		Version: version, Servers: []*pb.Map_Server{{Id: p.IDs[0], Incarnation: 1}, {Id: p.IDs[1], Incarnation: 1}},
		Partitions: slices.Repeat([]*pb.Map_Partition{{Copies: copies}}, partitions),
	}
}

func (p *pair) swap() {
	p.tell(&pb.ControlRequest{Op: &pb.ControlRequest_Place{Place: p.mapOf(2, 1, 0)}})
}

// push writes to some rows on the first shard, and delivers the forwards to the second.
func (p *pair) push(rows []uint64) {
	p.t.Helper()
	p.pushes++
	gradient := slices.Repeat([]float32{float32(p.pushes)}, len(rows)*int(wide.Size))
	h := frame.Header{Generation: p.Generation, Push: p.pushes, Rate: 1}
	var pending shard.PendingAcks
	request := shardtest.Split(h, make([]uint32, partitions), p.IDs, shardtest.Floats(frame.Push, wide, rows, gradient))[0]
	if _, refusal := request.Serve(p.Shards[0], &pending); refusal != nil {
		p.t.Fatal(refusal)
	}
	if progress, _ := pending.Pending(); progress == nil {
		p.t.Fatal("a push does not wait for the other copy")
	}
	outbox := p.Shards[0].Outboxes()[0]
	for forward, pushes := outbox.Next(); forward != nil; forward, pushes = outbox.Next() {
		if refusal := p.Shards[1].Follow(forward, pushes); refusal != nil {
			p.t.Fatal(refusal)
		}
		outbox.Ack(forward.Number)
		p.Shards[1].CatchUp()
	}
}

func (p *pair) pull(from uint32, rows []uint64) []float32 {
	p.t.Helper()
	weights := make([]float32, len(rows)*int(wide.Size))
	owners := slices.Repeat([]uint32{from}, partitions)
	wantCode(p.t, p.Do(frame.Header{}, owners, shardtest.Floats(frame.Pull, wide, rows, weights)), codes.OK)
	return weights
}

func TestABacklogIsBoundedAndKeepsTheOrderOfPushes(t *testing.T) {
	p, rows := newPair(t), make([]uint64, 3000)
	for i := range rows {
		rows[i] = uint64(i)
	}
	most := 0
	for step := range 40 {
		// The push of all rows is larger than one partition's backlog may be.
		if step == 35 {
			p.push(rows)
		}
		p.push(rows[:256])
		most = max(most, p.Shards[1].Backlog())
	}
	if most == 0 || most > shard.BacklogBytes {
		t.Errorf("the backlogs held up to %d bytes, want some and at most %d", most, shard.BacklogBytes)
	}
	primary := p.pull(0, rows)
	p.swap()
	if !slices.Equal(p.pull(1, rows), primary) {
		t.Error("the promoted copy differs from its primary")
	}
}
