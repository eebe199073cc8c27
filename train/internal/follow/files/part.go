package files

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"reflect"
	"slices"
	"time"

	"github.com/muster/muster/internal/codec"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/find"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/follow"
	"github.com/muster/muster/train/internal/source"
)

// checksum is two CRCs of the bytes that were written to it. It can go on from its stored value.
type checksum uint64

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (c *checksum) Write(p []byte) (int, error) {
	*c = checksum(crc32.Update(uint32(*c>>32), crc32.IEEETable, p))<<32 | checksum(crc32.Update(uint32(*c), castagnoli, p))
	return len(p), nil
}

func (c checksum) with(p []byte) checksum {
	_, _ = c.Write(p)
	return c
}

// part is some consecutive rows of one file. It is stored as an array, so a new field needs a new version.
type part struct {
	_    struct{} `cbor:",toarray"`
	Path string
	// ID finds the file again if it is renamed.
	ID find.ID
	// Labels is as in [source.File], and Layout is an index into those of the range.
	Labels string
	Layout int
	// From and To count decoded bytes, or the rows of Parquet from the start of row group FromGroup. Those end before ToGroup.
	From, To           int64
	FromGroup, ToGroup int64
	// Before counts the lines before the part, and Rows those in it.
	Before, Rows int64
	// Sum is the checksum of the bytes, or the fingerprint of Parquet. Size is that of the file as it is stored.
	Sum  checksum
	Size int64
	// Last says that the part ends a file that was taken whole.
	Last bool
}

func listed(path string) dataset.Listed { return dataset.Listed{Path: path, Keys: find.KeysOf(path)} }

// content is what a range stands for.
type content struct {
	Layouts []*source.Layout
	Parts   []part
}

// A range's Where is its version, the oldest time of its files, their number, a hash of each one's path, and then its content.
// The status needs all but the content of every range that is kept, many times a second.
const (
	rangeVersion = 1
	rangeHead    = 1 + 8 + 2
)

func hashPath(path string) uint64 { return uint64(checksum(0).with([]byte(path))) }

// headOf returns the oldest time of a range's files, and the hashes of their paths. For a range that cannot be read, they are zero.
func headOf(r follow.Range) (oldest int64, hashes []byte) {
	if len(r.Where) < rangeHead || r.Where[0] != rangeVersion {
		return 0, nil
	}
	end := rangeHead + 8*int(binary.LittleEndian.Uint16(r.Where[9:]))
	return int64(binary.LittleEndian.Uint64(r.Where[1:])), r.Where[rangeHead:min(end, len(r.Where))]
}

func contentOf(r follow.Range) (content, error) {
	_, hashes := headOf(r)
	if hashes == nil {
		return content{}, fmt.Errorf("a stored range of files does not have version %d, which this program reads", rangeVersion)
	}
	c, err := codec.Decode[content](r.Where[rangeHead+len(hashes):])
	unfit := func(p part) bool {
		return p.Layout < 0 || p.Layout >= len(c.Layouts) || c.Layouts[p.Layout] == nil || p.To < p.From
	}
	if err != nil || slices.ContainsFunc(c.Parts, unfit) {
		return c, errors.New("a stored range of files is damaged")
	}
	return c, nil
}

// packer fills ranges with parts, in order.
type packer struct {
	limit  int64
	ranges []*packed
}

type packed struct {
	content
	rows, bytes, oldest int64
	arrived             time.Time
}

func (p *packer) add(next part, layout *source.Layout, f *file) {
	var last *packed
	if len(p.ranges) > 0 {
		last = p.ranges[len(p.ranges)-1]
	}
	if last == nil || last.rows+next.Rows > p.limit || last.bytes+next.To-next.From > rangeBytes || len(last.Parts) == rangeParts {
		last = &packed{oldest: f.oldestTime(), arrived: f.arrived}
		p.ranges = append(p.ranges, last)
	}
	next.Layout = slices.IndexFunc(last.Layouts, func(other *source.Layout) bool { return reflect.DeepEqual(other, layout) })
	if next.Layout < 0 {
		next.Layout, last.Layouts = len(last.Layouts), append(last.Layouts, layout)
	}
	last.Parts = append(last.Parts, next)
	last.rows, last.bytes, last.oldest = last.rows+next.Rows, last.bytes+next.To-next.From, min(last.oldest, f.oldestTime())
	if f.arrived.Before(last.arrived) {
		last.arrived = f.arrived
	}
}

func (p *packer) encode() (ranges []follow.Range, err error) {
	for _, r := range p.ranges {
		where := binary.LittleEndian.AppendUint64([]byte{rangeVersion}, uint64(r.oldest))
		where = binary.LittleEndian.AppendUint16(where, uint16(len(r.Parts)))
		for _, part := range r.Parts {
			where = binary.LittleEndian.AppendUint64(where, hashPath(part.Path))
		}
		encoded, err := codec.Encode(r.content)
		if err != nil {
			return nil, err
		}
		ranges = append(ranges, follow.Range{Where: append(where, encoded...), Rows: r.rows, Arrived: r.arrived.Round(0)})
	}
	return ranges, nil
}

// readStored returns up to size bytes of a file as it is stored.
func readStored(ctx context.Context, path string, from, size int64) ([]byte, storage.Info, error) {
	in, err := storage.OpenAt(ctx, path, from, from+size)
	if err != nil {
		return nil, storage.Info{}, source.InFile(path, err)
	}
	defer in.Close()
	data := make([]byte, max(min(size, in.Info().Size-from), 0))
	n, err := io.ReadFull(in, data)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return data[:n], in.Info(), source.InFile(path, err)
}

// A Parquet file of up to smallParquet bytes is read and checked whole. Of a larger one only the last footerBytes are checked,
// which have the size and the range of values of its last columns.
const smallParquet, footerBytes = 1 << 20, 64 << 10

// fingerprint stands for a Parquet file of a size. held is all its bytes, or nil if they must be read.
func fingerprint(ctx context.Context, path string, size int64, held []byte) (checksum, error) {
	from := size - footerBytes
	if size <= smallParquet {
		from = 0
	}
	end, found := held[min(from, int64(len(held))):], int64(len(held))
	if held == nil {
		read, info, err := readStored(ctx, path, from, size-from)
		if err != nil {
			return 0, err
		}
		end, found = read, info.Size
	}
	return checksum(0).with(end).with(binary.LittleEndian.AppendUint64(nil, uint64(found))), nil
}
