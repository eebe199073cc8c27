package shard_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
)

// BenchmarkTable serves the distinct keys of batches of 1024×26 Zipf draws over a million rows.
func BenchmarkTable(b *testing.B) {
	const width, parts = 16, 64
	adagrad := &pb.Optimizer{Kind: pb.Optimizer_ADAGRAD, Rate: 0.01, Start: 0.1}
	v := &pb.Variable{Id: 1, Name: "rows", Kind: pb.Variable_TABLE, Size: width, Optimizer: adagrad}
	cluster := shardtest.NewCluster(1, nil)
	empty := &pb.Restore{Job: &pb.Job{Partitions: parts}, Catalog: &pb.Catalog{Variables: []*pb.Variable{v}}}
	for p := range uint32(parts) {
		empty.Sections = append(empty.Sections, &pb.Section{Partition: p})
	}
	if err := shardtest.FirstFailure(cluster.Each(b.Context(), func(int) *pb.ControlRequest {
		return &pb.ControlRequest{Serial: 1, Op: &pb.ControlRequest_Restore{Restore: empty}}
	})); err != nil {
		b.Fatal(err)
	}
	var push uint32
	run := func(name string, kind frame.Kind) {
		zipf, requests := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 1, 1e6), make([]frame.Request, 64)
		for i := range requests {
			ids := make([]uint64, 1024*26)
			for j := range ids {
				ids[j] = zipf.Uint64()
			}
			slices.Sort(ids)
			ids = slices.Compact(ids)
			op := shardtest.Floats(kind, v, ids, slices.Repeat([]float32{0.5}, len(ids)*width))
			message := shardtest.Split(frame.Header{Rate: 1}, make([]uint32, parts), cluster.IDs, op)[0].Message
			if _, err := requests[i].Parse(message); err != nil {
				b.Fatal(err)
			}
		}
		b.Run(name, func(b *testing.B) {
			out, rows := compute.Bytes(make([]float32, 1024*26*width)), 0
			for i := 0; b.Loop(); i++ {
				r := &requests[i%len(requests)]
				r.Push, push = push, push+1
				if err := cluster.Shards[0].Serve(r, out[:r.Wanted], &shard.PendingAcks{}); err != nil {
					b.Fatal(err)
				}
				for _, share := range r.Shares {
					rows += len(share.IDs)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(rows), "ns/row")
		})
	}
	run("push", frame.Push)
	run("pull", frame.Pull)
}
