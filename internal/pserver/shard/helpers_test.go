package shard_test

import (
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
	"github.com/muster/muster/internal/storage"
)

const partitions = 4

var (
	sgd     = &pb.Optimizer{Kind: pb.Optimizer_SGD, Rate: 1}
	counter = &pb.Variable{Id: 1, Name: "count", Kind: pb.Variable_COUNTER, First: 3}
	weights = &pb.Variable{Id: 2, Name: "weights", Kind: pb.Variable_DENSE, Size: 1, Optimizer: sgd}
	table   = &pb.Variable{
		Id: 3, Name: "rows", Kind: pb.Variable_TABLE, Size: 1, Optimizer: &pb.Optimizer{Kind: pb.Optimizer_MOMENTUM, Rate: 1},
	}
	catalog = &pb.Catalog{Variables: []*pb.Variable{counter, weights, table}}
	// These touch every partition.
	keys = []uint64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}
)

// server is one shard that holds all the partitions.
type server struct {
	shardtest.Cluster
	t      *testing.T
	serial uint64
}

func newServer(t *testing.T, store storage.Store) *server {
	s := &server{Cluster: shardtest.NewCluster(1, store), t: t}
	s.install(1)
	var empty []*pb.Section
	for p := range uint32(partitions) {
		empty = append(empty, &pb.Section{Partition: p})
	}
	s.must(restore(empty))
	return s
}

func (s *server) install(generation uint64) *pb.Summary {
	s.Generation = generation
	return s.must(&pb.ControlRequest{Op: &pb.ControlRequest_Install{}}).Summary
}

// control gives a request the next serial number, unless it has been sent before.
func (s *server) control(r *pb.ControlRequest) (*pb.ControlReply, error) {
	if r.Serial == 0 {
		s.serial++
		r.Serial = s.serial
	}
	replies := s.Each(s.t.Context(), func(int) *pb.ControlRequest { return r })
	return replies[0], shardtest.FirstFailure(replies)
}

func (s *server) must(r *pb.ControlRequest) *pb.ControlReply {
	s.t.Helper()
	reply, err := s.control(r)
	wantCode(s.t, err, codes.OK)
	return reply
}

func (s *server) do(h frame.Header, ops ...shardtest.Op) error {
	h.Rate = 1
	return s.Do(h, make([]uint32, partitions), ops...)
}

// step takes one from every weight, and adds one to the counter.
func (s *server) step(h frame.Header) error {
	return s.do(h, shardtest.Add(counter, 1), shardtest.Floats(frame.Push, weights, nil, []float32{1}),
		shardtest.Floats(frame.Push, table, keys, slices.Repeat([]float32{1}, len(keys))))
}

func (s *server) wantSteps(n int) {
	s.t.Helper()
	count, got := []int64{0}, make([]float32, 1+len(keys))
	err := s.do(frame.Header{}, shardtest.Count(counter, count),
		shardtest.Floats(frame.Pull, weights, nil, got[:1]), shardtest.Floats(frame.Pull, table, keys, got[1:]))
	if err != nil || count[0] != int64(n) || slices.Min(got) != float32(-n) || slices.Max(got) != float32(-n) {
		s.t.Fatalf("count %v, weights %v, %v; want %d steps", count, got, err, n)
	}
}

func wantCode(t *testing.T, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Fatalf("got %v (%v), want %v", err, status.Code(err), want)
	}
}

func restore(sections []*pb.Section) *pb.ControlRequest {
	from := &pb.Restore{Lineage: 1, Job: &pb.Job{Partitions: partitions}, Catalog: catalog, Sections: sections}
	return &pb.ControlRequest{Op: &pb.ControlRequest_Restore{Restore: from}}
}

func snapshot(file string) *pb.ControlRequest {
	return &pb.ControlRequest{Op: &pb.ControlRequest_Snapshot{Snapshot: &pb.Snapshot{File: file}}}
}

func configure(c *pb.Catalog) *pb.ControlRequest {
	return &pb.ControlRequest{Op: &pb.ControlRequest_Configure{Configure: c}}
}

func tidy(t *pb.Tidy) *pb.ControlRequest {
	return &pb.ControlRequest{Op: &pb.ControlRequest_Tidy{Tidy: t}}
}

func commit(round uint32, end uint64, rate float32) *pb.ControlRequest {
	return &pb.ControlRequest{Op: &pb.ControlRequest_Commit{Commit: &pb.Stream{Commit: &pb.Commit{Round: round, End: end, Rate: rate}}}}
}
