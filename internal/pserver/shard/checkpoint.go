package shard

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/compute/memory"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/params/spool"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
)

// A server's file in a checkpoint is this line, and then a section for each of
// its partitions: the length of a PartitionHead, that head, and the words of
// its shares. The manifest has the same version, and each section's checksum.
const fileHead = "muster partitions 1\n"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// snapshot copies each partition with its ledger in turn, and writes it with no lock held.
func (s *Shard) snapshot(ctx context.Context, request *pb.ControlRequest, to *pb.Snapshot) ([]*pb.Section, *fault.Error) {
	var partitions []*partition
	var space spool.Space
	if err := s.reading(request, func() { partitions, space = s.led(), s.space }); err != nil {
		return nil, err
	}
	var sections []*pb.Section
	err := s.open(to.GetFolder()).Put(ctx, to.GetFile(), func(w io.Writer) error {
		if _, err := io.WriteString(w, fileHead); err != nil {
			return err
		}
		offset := int64(len(fileHead))
		body := spool.InMemory(nil)
		defer func() { body.Close() }()
		for number, p := range partitions {
			if p == nil {
				continue
			}
			var head *pb.PartitionHead
			section := &pb.Section{Partition: uint32(number), File: to.File, Offset: offset}
			if err := s.reading(request, func() { head, body = p.cut(space, body, to, section) }); err != nil {
				return err
			}
			if err := writeSection(w, section, head, body); err != nil {
				return err
			}
			sections = append(sections, section)
			offset += section.Length
		}
		return nil
	})
	if err != nil {
		return nil, fault.From(fmt.Errorf("write %s: %w", to.GetFile(), err), fault.Node{})
	}
	return sections, nil
}

// cut copies the partition for a section, reusing body if it can. The copy is a delta if the request's base is the
// checkpoint in which the partition was last stored, and otherwise it is whole. Changes are then counted from here.
func (p *partition) cut(space spool.Space, body *spool.Spool, to *pb.Snapshot, section *pb.Section) (*pb.PartitionHead, *spool.Spool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	size, _ := p.plan(to)
	if !body.Reuse(size) {
		// Faulting in new pages is slow, so the lock is released meanwhile. The margin lets the buffer serve the next
		// partitions too.
		p.mu.Unlock()
		body.Close()
		body = newBody(space, size+size/16)
		p.mu.Lock()
	}
	// A map may have made this copy a follower since the snapshot began.
	p.catchUp()
	export := variable.Share.Export
	_, section.Base = p.plan(to)
	if section.Base != nil {
		export = variable.Share.ExportChanges
	}
	defer p.mark(section)
	return p.encode(body, export), body
}

// newBody returns room for a partition's copy. It uses a file if memory is short, so a full server can still take checkpoints.
func newBody(space spool.Space, size int) *spool.Spool {
	if space.Spare(size) {
		return spool.InMemory(memory.Resident(size))
	}
	return space.OnDisk()
}

// encode appends the partition to body, for decode. The caller holds mu.
func (p *partition) encode(body *spool.Spool, export func(variable.Share, *pb.Share, *spool.Spool)) *pb.PartitionHead {
	head := &pb.PartitionHead{Streams: p.ledger.Export()}
	for _, id := range slices.Sorted(maps.Keys(p.shares)) {
		share := &pb.Share{Variable: id}
		export(p.shares[id], share, body)
		head.Shares = append(head.Shares, share)
	}
	return head
}

func writeSection(w io.Writer, section *pb.Section, head *pb.PartitionHead, body *spool.Spool) error {
	if err := body.Finish(); err != nil {
		return err
	}
	start, err := proto.MarshalOptions{}.MarshalAppend(binary.LittleEndian.AppendUint32(nil, uint32(proto.Size(head))), head)
	if err != nil {
		return err
	}
	sum := crc32.New(castagnoli)
	w = io.MultiWriter(w, sum)
	if _, err := w.Write(start); err != nil {
		return err
	}
	_, err = body.WriteTo(w)
	section.Crc32C, section.Length = sum.Sum32(), int64(len(start)+body.Len())
	return err
}

// restore empties the shard and then loads it, so that a failure leaves nothing that looks whole.
func (s *Shard) restore(ctx context.Context, request *pb.ControlRequest, from *pb.Restore) *fault.Error {
	empty := func() {
		s.contents = &contents{}
		s.era.Store(0)
		s.closeOutboxes(true)
	}
	if err := s.writing(request, empty); err != nil {
		return err
	}
	partitions := min(from.GetJob().GetPartitions(), variable.MaxPartitions)
	loaded := &contents{lineage: from.GetLineage(), job: from.GetJob(), partitions: make([]*partition, partitions)}
	loaded.space = spool.NewSpace(s.Guard, from.GetFolder())
	for _, section := range from.GetSections() {
		if section.Partition >= partitions || loaded.partitions[section.Partition] != nil {
			return fault.New(codes.InvalidArgument, "partition %d is not the job's, or is listed twice", section.Partition)
		}
		loaded.partitions[section.Partition] = newPartition()
	}
	if err := loaded.setCatalog(request, from.GetCatalog()); err != nil {
		return err
	}
	if err := loaded.loadAll(ctx, s.open(from.GetFolder()), from.GetSections()); err != nil {
		return fault.From(err, fault.Node{})
	}
	return s.changing(request, func() *fault.Error {
		s.contents = loaded
		s.forgetQueues()
		return s.applyMap(from.GetMap())
	})
}

// load reads a section. A damaged section gives the code DataLoss. After any other error the checkpoint may still be sound.
func (p *partition) load(ctx context.Context, space spool.Space, store storage.Store, section *pb.Section) error {
	file, err := store.Open(ctx, section.File, section.Offset)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.New(codes.DataLoss, "the file is missing")
	} else if err != nil {
		return err
	}
	defer file.Close()
	sum, source := crc32.New(castagnoli), &watchedReader{from: io.LimitReader(file, section.Length), space: space}
	err = p.decode(space, bufio.NewReader(io.TeeReader(source, sum)), section.Length)
	switch {
	case source.err != nil:
		return source.err
	case status.Code(err) == codes.ResourceExhausted, fault.HasReason(err, fault.OutputUnwritable):
		return err
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fault.New(codes.DataLoss, "the file is cut short")
	case err != nil:
		return fault.New(codes.DataLoss, "%v", err)
	case sum.Sum32() != section.Crc32C:
		return fault.New(codes.DataLoss, "the checksum does not match")
	}
	return nil
}

func (p *partition) decode(space spool.Space, from io.Reader, length int64) error {
	var size uint32
	if err := binary.Read(from, binary.LittleEndian, &size); err != nil {
		return err
	}
	encoded := make([]byte, min(int64(size), length))
	if _, err := io.ReadFull(from, encoded); err != nil {
		return err
	}
	var head pb.PartitionHead
	if err := proto.Unmarshal(encoded, &head); err != nil {
		return err
	}
	p.ledger = ledger.Import(head.Streams)
	for _, stored := range head.Shares {
		share := p.shares[stored.Variable]
		if share == nil {
			return errors.New("it holds a variable that the manifest does not list")
		}
		if err := share.Import(space, stored, from); err != nil {
			return err
		}
	}
	return nil
}

// watchedReader records the storage's own errors, so that they are not taken for damage. It stops when memory runs out.
type watchedReader struct {
	from  io.Reader
	space spool.Space
	err   error
}

func (w *watchedReader) Read(b []byte) (int, error) {
	// What a server held before must fit again, so a restore may use the reserve.
	if refusal := w.space.Borrow(len(b), "the checkpoint cannot be restored"); refusal != nil {
		w.err = refusal
		return 0, refusal
	}
	n, err := w.from.Read(b)
	if err != nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}
