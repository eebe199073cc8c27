package client

import (
	"context"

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

// Scan visits a table's rows a page at a time, in the order of their keys' hashes.
func Scan(ctx context.Context, table variable.Handle, visit func(keys []uint64, rows []float32) error) error {
	s, err := scopeOf(ctx)
	if err != nil {
		return err
	}
	for partition := range s.Cluster.routes.Load().owners {
		for from, more := uint64(0), true; more; more = from != 0 {
			var page *pb.Page
			if err := s.Cluster.retryOnNewMap(ctx, func(by *routes) (err *fault.Error) {
				page, err = s.Cluster.scan(ctx, by, by.owners[partition], table, &pb.Scan{Partition: uint32(partition), From: from})
				return err
			}); err != nil {
				return s.fail(err, false)
			}
			if len(page.GetKeys()) > 0 {
				if err := visit(page.Keys, page.Rows); err != nil {
					return err
				}
			}
			from = page.GetNext()
		}
	}
	return nil
}
