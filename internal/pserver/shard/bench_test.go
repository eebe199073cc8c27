package shard_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
)

// BenchmarkTable serves the distinct keys of batches of 1024×26 Zipf draws. As in training, a request pushes one batch and pulls the next.
func BenchmarkTable(b *testing.B) {
	for _, width := range []int{1, 9, 16} {
		steps := tableSteps(b, width)
		b.Run(fmt.Sprint("old rows of ", width), func(b *testing.B) {
			server := tableServer(b, width)
			serveAll(b, server, steps)
			for b.Loop() {
				serveAll(b, server, steps)
			}
			reportPerKey(b, steps)
		})
		b.Run(fmt.Sprint("new rows of ", width), func(b *testing.B) {
			for b.Loop() {
				serveAll(b, tableServer(b, width), steps)
			}
			reportPerKey(b, steps)
		})
	}
}

const benchPartitions, benchIDs = 64, 1024 * 26

func benchTable(width int) *pb.Variable {
	adagrad := &pb.Optimizer{Kind: pb.Optimizer_ADAGRAD, Rate: 0.01, Start: 0.1}
	start := &pb.Init{Kind: pb.Init_UNIFORM, Scale: 0.01}
	return &pb.Variable{Id: 1, Name: "rows", Kind: pb.Variable_TABLE, Size: uint64(width), Optimizer: adagrad, Init: start}
}

func tableServer(b *testing.B, width int) shardtest.Cluster {
	cluster := shardtest.NewCluster(1, nil)
	empty := &pb.Restore{Job: &pb.Job{Partitions: benchPartitions}, Catalog: &pb.Catalog{Variables: []*pb.Variable{benchTable(width)}}}
	for p := range uint32(benchPartitions) {
		empty.Sections = append(empty.Sections, &pb.Section{Partition: p})
	}
	if err := shardtest.FirstFailure(cluster.Each(b.Context(), func(int) *pb.ControlRequest {
		return &pb.ControlRequest{Serial: 1, Op: &pb.ControlRequest_Restore{Restore: empty}}
	})); err != nil {
		b.Fatal(err)
	}
	return cluster
}

func tableSteps(b *testing.B, width int) []frame.Request {
	zipf, steps := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 1, 1e6), make([]frame.Request, 128)
	v, gradients := benchTable(width), slices.Repeat([]float32{0.5}, benchIDs*width)
	var pushed []uint64
	for i := range steps {
		pulled := make([]uint64, benchIDs)
		for j := range pulled {
			pulled[j] = zipf.Uint64()
		}
		slices.Sort(pulled)
		pulled = slices.Compact(pulled)
		push := shardtest.Floats(frame.Push, v, pushed, gradients[:len(pushed)*width])
		pull := shardtest.Floats(frame.Pull, v, pulled, gradients[:len(pulled)*width])
		message := shardtest.Split(frame.Header{Rate: 1}, make([]uint32, benchPartitions), []uint64{0}, push, pull)[0].Message
		if _, err := steps[i].Parse(message); err != nil {
			b.Fatal(err)
		}
		// A server's gradients have just arrived, so they are in the cache.
		rest := compute.Bytes(gradients)
		for j := range steps[i].Shares {
			share := &steps[i].Shares[j]
			share.Values, rest = rest[:share.Sent], rest[share.Sent:]
		}
		pushed = pulled
	}
	return steps
}

var (
	benchPushes uint32
	benchReply  = compute.Bytes(make([]float32, benchIDs*16))
)

func serveAll(b *testing.B, server shardtest.Cluster, steps []frame.Request) {
	for i := range steps {
		benchPushes++
		steps[i].Server, steps[i].Push = server.IDs[0], benchPushes
		if err := server.Shards[0].Serve(&steps[i], benchReply[:steps[i].Wanted], &shard.PendingAcks{}); err != nil {
			b.Fatal(err)
		}
	}
}

// reportPerKey reports the time for one key's pull and push.
func reportPerKey(b *testing.B, steps []frame.Request) {
	keys := 0
	for _, step := range steps {
		for _, share := range step.Shares {
			keys += len(share.IDs)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*keys/2), "ns/key")
}
