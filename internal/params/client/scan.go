package client

import (
	"context"
	"sync"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
)

func (c *Cluster) scan(ctx context.Context, by *routes, l *link, table variable.Handle, scan *pb.Scan) (*pb.Page, *fault.Error) {
	scan.Variable, scan.Saved, scan.Map = table.ID(), table.IsSaved(), by.version
	reply, err := c.control(ctx, l, &pb.ControlRequest{Op: &pb.ControlRequest_Scan{Scan: scan}})
	return reply.GetPage(), err
}

// Rows counts a table's rows.
func Rows(ctx context.Context, table variable.Handle) (rows int64, _ error) {
	s, err := scopeOf(ctx)
	if err != nil {
		return 0, err
	}
	err = s.Cluster.retryOnNewMap(ctx, func(by *routes) *fault.Error {
		rows = 0
		for _, l := range by.servers {
			page, err := s.Cluster.scan(ctx, by, l.link, table, &pb.Scan{Count: true})
			if err != nil {
				return err
			}
			rows += int64(page.GetCount())
		}
		return nil
	})
	if err != nil {
		return 0, s.fail(err, false)
	}
	return rows, nil
}

// Scan visits a table's rows a page at a time, in the order of their keys' hashes. It asks for each partition's first page one partition
// ahead, so that the servers gather rows while the caller takes others.
func Scan(ctx context.Context, table variable.Handle, visit func(keys []uint64, rows []float32) error) error {
	s, err := scopeOf(ctx)
	if err != nil {
		return err
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ask := func(partition int, from uint64) <-chan answeredPage {
		answer := make(chan answeredPage, 1)
		asking.Go(func() { answer <- s.Cluster.page(ctx, table, partition, from) })
		return answer
	}
	partitions := len(s.Cluster.routes.Load().owners)
	ahead := ask(0, 0)
	for partition := range partitions {
		due := ahead
		if partition+1 < partitions {
			ahead = ask(partition+1, 0)
		}
		for {
			page := <-due
			if page.err != nil {
				return s.fail(page.err, false)
			}
			if len(page.GetKeys()) > 0 {
				if err := visit(page.Keys, page.Rows); err != nil {
					return err
				}
			}
			if page.GetNext() == 0 {
				break
			}
			due = ask(partition, page.Next)
		}
	}
	return nil
}

type answeredPage struct {
	*pb.Page
	err *fault.Error
}

func (c *Cluster) page(ctx context.Context, table variable.Handle, partition int, from uint64) (answer answeredPage) {
	answer.err = c.retryOnNewMap(ctx, func(by *routes) (err *fault.Error) {
		answer.Page, err = c.scan(ctx, by, by.owners[partition], table, &pb.Scan{Partition: uint32(partition), From: from})
		return err
	})
	return answer
}
