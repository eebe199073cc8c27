package shard

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"path"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage/tensors"
)

// exported is a copy of some of a table's rows, on its way to the job's folder.
type exported struct {
	*pb.Page
	table  *variable.Rule
	folder string
}

// writeShard copies some of a table's rows, and writes them to a file with no lock held.
func (s *Shard) writeShard(ctx context.Context, request *pb.ControlRequest, to *pb.WriteShard) (*pb.WrittenShard, *fault.Error) {
	if !fs.ValidPath(to.GetFolder()) {
		return nil, fault.New(codes.InvalidArgument, "%q is not a subfolder of the job's folder", to.GetFolder())
	}
	select {
	case s.exporting <- struct{}{}:
		defer func() { <-s.exporting }()
	case <-ctx.Done():
		return nil, fault.From(ctx.Err(), fault.Node{})
	}
	var rows exported
	var refusal *fault.Error
	stale := s.reading(request, func() { rows, refusal = s.copyRows(to.GetRows()) })
	if err := cmp.Or(stale, refusal); err != nil {
		return nil, err
	}
	if len(rows.Keys) == 0 {
		return &pb.WrittenShard{}, nil
	}
	if !kernel.AllFinite(rows.Rows) {
		return nil, fault.Because(fault.Diverged, codes.OutOfRange, "table %q has a weight that is not finite", rows.table.Name)
	}
	infos := tensors.TableOf(rows.table.Name, len(rows.Keys), int(rows.table.Size))
	file, err := tensors.NewShard(infos, compute.Bytes(rows.Keys), compute.Bytes(rows.Rows))
	if err != nil {
		return nil, fault.From(err, fault.Node{})
	}
	if err := s.open(rows.folder).Put(ctx, path.Join(to.Folder, file.File()), func(w io.Writer) error {
		_, err := file.WriteTo(w)
		return err
	}); err != nil {
		return nil, fault.Unwritable(err)
	}
	return &pb.WrittenShard{File: file.File(), Rows: int64(len(rows.Keys)), Bytes: file.Bytes, Sha256: file.SHA256, Next: rows.Next}, nil
}

// copyRows returns a shard's worth of rows from a partition that this server leads.
func (c *contents) copyRows(scan *pb.Scan) (exported, *fault.Error) {
	if scan.GetMap() != c.placed.GetVersion() {
		return exported{}, errMoved("the map has changed")
	}
	p, refusal := c.partition(scan.GetPartition())
	if refusal != nil {
		return exported{}, refusal
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	table := variable.TableOf(p.shares[scan.GetVariable()])
	if table == nil {
		return exported{}, errNoVariable()
	}
	if refusal := c.space.Borrow(table.ShardBytes(scan.Saved), "a table's rows cannot be written"); refusal != nil {
		return exported{}, refusal
	}
	page, err := table.ScanShard(scan.Saved, scan.From)
	if err != nil {
		return exported{}, fault.From(err, fault.Node{})
	}
	return exported{page, c.rules[scan.Variable], c.space.Folder}, nil
}
