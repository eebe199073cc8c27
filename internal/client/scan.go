package client

import (
	"context"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/variable"
)

func scanRequest(table variable.Handle, scan *pb.Scan) *pb.ControlRequest {
	scan.Variable, scan.Saved = table.ID(), table.IsSaved()
	return &pb.ControlRequest{Op: &pb.ControlRequest_Scan{Scan: scan}}
}

// Rows counts a table's rows.
func Rows(ctx context.Context, table variable.Handle) (int64, error) {
	s, refused := scopeOf(ctx)
	if refused != nil {
		return 0, refused
	}
	replies, err := s.Cluster.Each(ctx, func(int) *pb.ControlRequest { return scanRequest(table, &pb.Scan{Count: true}) })
	if err != nil {
		return 0, s.fail(fault.From(err, fault.Node{}), false)
	}
	var rows int64
	for _, reply := range replies {
		rows += int64(reply.Page.GetCount())
	}
	return rows, nil
}

// Scan visits a table's rows a page at a time, in the order of their keys' hashes.
func Scan(ctx context.Context, table variable.Handle, visit func(keys []uint64, rows []float32) error) error {
	s, err := scopeOf(ctx)
	if err != nil {
		return err
	}
	for partition, server := range s.Cluster.owners {
		for from, more := uint64(0), true; more; more = from != 0 {
			reply, err := s.Cluster.control(ctx, int(server), scanRequest(table, &pb.Scan{Partition: uint32(partition), From: from}))
			if err != nil {
				return s.fail(err, false)
			}
			if page := reply.Page; len(page.GetKeys()) > 0 {
				if err := visit(page.Keys, page.Rows); err != nil {
					return err
				}
			}
			from = reply.Page.GetNext()
		}
	}
	return nil
}
