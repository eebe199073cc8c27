package ps

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
)

const wordBytes = 4

// Checkpoint reads the variables that another job left in its folder, but not those of its groups. Of a variable that was declared with
// [SaveState] it reads the saved twin. It needs no cluster, and is safe for concurrent use.
type Checkpoint struct {
	store   storage.Store
	catalog *pb.Catalog
	// sections has the newest section of each partition.
	sections []*pb.Section
}

// NewestCheckpoint returns the name of the last checkpoint in a job's folder, or "" if it has none.
func NewestCheckpoint(ctx context.Context, folder string) (string, error) {
	return records.Peek(storage.Open(folder)).Newest(ctx)
}

// OpenCheckpoint reads a checkpoint's list of variables and files.
func OpenCheckpoint(ctx context.Context, folder, name string) (*Checkpoint, error) {
	store := storage.Open(folder)
	manifest, err := records.Peek(store).Manifest(ctx, name)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{store: store, catalog: manifest.Catalog, sections: make([]*pb.Section, len(manifest.Sections))}
	for _, section := range manifest.Sections {
		if int(section.Partition) >= len(c.sections) || c.sections[section.Partition] != nil {
			return nil, fmt.Errorf("%s does not list each partition once", name)
		}
		c.sections[section.Partition] = section
	}
	for _, v := range c.catalog.GetVariables() {
		if err := variable.Check(v, len(c.sections)); err != nil {
			return nil, fmt.Errorf("%s: variable %.40q: %w", name, v.Name, err)
		}
	}
	return c, nil
}

// Partitions returns the number of partitions that the job had. They can be read side by side.
func (c *Checkpoint) Partitions() int { return len(c.sections) }

// Describe returns a dense variable's length or a table's width, and the name of its optimizer in lower case, such as "adagrad"
// or "rowwise_adagrad". The size is 0 if the checkpoint has neither of that name. A joint table is known by the names of its parts.
func (c *Checkpoint) Describe(name string) (size int, optimizer string) {
	v, part, err := c.find(name, pb.Variable_DENSE, pb.Variable_TABLE)
	if err != nil {
		return 0, ""
	}
	if len(v.Parts) > 0 {
		v = v.Parts[part]
	}
	return int(v.Size), strings.ToLower(v.Optimizer.Kind.String())
}

// find returns the variable of a name, or the joint table that has a part of that name, with the part's number.
func (c *Checkpoint) find(name string, kinds ...pb.Variable_Kind) (_ *pb.Variable, part int, _ error) {
	named := func(v *pb.Variable) bool { return v.Name == name && len(v.Parts) == 0 }
	for _, v := range c.catalog.GetVariables() {
		part = slices.IndexFunc(v.Parts, named)
		if v.Group == 0 && (named(v) || part >= 0) && slices.Contains(kinds, v.Kind) {
			return v, max(part, 0), nil
		}
	}
	return nil, 0, fmt.Errorf("the checkpoint has no %s variable %q", strings.ToLower(kinds[0].String()), name)
}

// Verify checks a partition against its checksums. ScanTable and ReadDense read only what they need, and so cannot.
func (c *Checkpoint) Verify(ctx context.Context, partition int) error {
	for section := c.sections[partition]; section != nil; section = section.Base {
		err := c.read(ctx, section, 0, func(from io.Reader) error {
			sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
			if _, err := io.Copy(sum, from); err != nil {
				return err
			}
			if sum.Sum32() != section.Crc32C {
				return errors.New("the checksum does not match")
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ScanTable visits one partition's rows of a table, a few megabytes at a time. A checkpoint may be stored as changes to earlier ones.
// So a row may come several times, of which the last counts, and rows that were later evicted may come too.
func (c *Checkpoint) ScanTable(ctx context.Context, name string, partition int, visit func(Records) error) error {
	v, part, err := c.find(name, pb.Variable_TABLE)
	if err != nil {
		return err
	}
	var arrays []storedArray
	for section := c.sections[partition]; section != nil; section = section.Base {
		array, err := c.locate(ctx, section, v)
		if err != nil {
			return err
		}
		if array.Length > 0 {
			arrays = append(arrays, array)
		}
		if array.Whole {
			break
		}
	}
	for _, array := range slices.Backward(arrays) {
		err := c.read(ctx, array.section, array.start, func(from io.Reader) error {
			return variable.ReadRows(v, part, array.Length, from, func(r variable.Records) error { return visit(Records(r)) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ReadDense returns a dense variable whole.
func (c *Checkpoint) ReadDense(ctx context.Context, name string) (Records, error) {
	v, _, err := c.find(name, pb.Variable_DENSE)
	if err != nil {
		return Records{}, err
	}
	all := variable.Records{Slots: make([][]float32, variable.Slots(v.Optimizer))}
	handle, partitions := variable.HandleOf(v), len(c.sections)
	first, blocks := handle.Span(partitions)
	for block := range blocks {
		partition := (first + block) % partitions
		array, err := c.locate(ctx, c.sections[partition], v)
		if err != nil {
			return Records{}, err
		}
		lo, hi := handle.Block(partition, partitions)
		err = c.read(ctx, array.section, array.start, func(from io.Reader) error {
			return variable.ReadBlock(v, array.head, hi-lo, array.Length, from, &all)
		})
		if err != nil {
			return Records{}, err
		}
	}
	return Records(all), nil
}

// storedArray is where a section holds a variable's records.
type storedArray struct {
	variable.Stored
	section *pb.Section
	head    *pb.Share
	// start counts the section's bytes before the array.
	start int64
}

// locate reads a section's head. A section is the head's length, the head, and the arrays of each share in turn.
func (c *Checkpoint) locate(ctx context.Context, section *pb.Section, v *pb.Variable) (storedArray, error) {
	found := storedArray{section: section}
	err := c.read(ctx, section, 0, func(from io.Reader) error {
		var size uint32
		if err := binary.Read(from, binary.LittleEndian, &size); err != nil {
			return err
		}
		encoded, err := io.ReadAll(io.LimitReader(from, int64(size)))
		if err != nil {
			return err
		}
		var head pb.PartitionHead
		if err := proto.Unmarshal(encoded, &head); err != nil {
			return err
		}
		var before uint64
		for _, share := range head.Shares {
			if share.Variable == v.Id {
				found.head = share
				found.Stored, err = variable.FindStored(v, share)
				found.start = wordBytes + int64(size) + wordBytes*int64(before+found.Offset)
				return err
			}
			for _, words := range share.Words {
				before += words
			}
		}
		return fmt.Errorf("it lacks variable %q", v.Name)
	})
	return found, err
}

// read gives use the rest of a section from an offset in it.
func (c *Checkpoint) read(ctx context.Context, section *pb.Section, offset int64, use func(io.Reader) error) error {
	file, err := c.store.Open(ctx, section.File, section.Offset+offset)
	if err == nil {
		defer file.Close()
		err = use(io.LimitReader(file, section.Length-offset))
	}
	if err != nil {
		return fmt.Errorf("%s, partition %d: %w", section.File, section.Partition, err)
	}
	return nil
}
