package source

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/muster/muster/internal/compute"
)

// A TFRecord is its length, the length's checksum, its data and the data's checksum.
const tfHead, tfTail = 8 + 4, 4

var errSequenceExample = errors.New("the record is a tf.SequenceExample, which is not read; write each sequence as a list of a tf.Example")

func isTFRecord(head []byte) bool {
	return len(head) >= tfHead && compute.TFRecordChecksum(head[:8]) == binary.LittleEndian.Uint32(head[8:])
}

// nextFrame returns the data of the next record.
func (p *Parser) nextFrame(r *Record) ([]byte, error) {
	p.begin(r)
	head, err := p.peek(tfHead)
	if err != nil {
		return nil, err
	}
	if !isTFRecord(head) {
		return nil, errors.New("the record's length fails its TFRecord checksum")
	}
	size := binary.LittleEndian.Uint64(head)
	if size > MaxRecord {
		return nil, errTooLong
	}
	frame, err := p.peek(tfHead + int(size) + tfTail)
	if err != nil {
		return nil, err
	}
	p.pos += len(frame)
	data := frame[tfHead : len(frame)-tfTail]
	if compute.TFRecordChecksum(data) != binary.LittleEndian.Uint32(frame[len(frame)-tfTail:]) {
		return nil, p.badRow(r, "the record fails its checksum")
	}
	return data, nil
}

func (p *Parser) nextExample(r *Record) error {
	data, err := p.nextFrame(r)
	if err != nil {
		return err
	}
	if !p.example.decode(r, data, p.file.Layout) {
		return p.badRow(r, "the record is not a tf.Example")
	}
	return nil
}

// describeExamples reads the whole file for its features' names and types, as any record may bring a new one.
func describeExamples(ctx context.Context, file *File, untyped bool) error {
	in, err := Open(ctx, *file)
	if err != nil {
		return err
	}
	defer in.Close()
	var (
		p Parser
		r Record
	)
	p.Reset(*file, in)
	names := exampleFeatures{}
	for len(names) <= MaxColumns {
		data, err := p.nextFrame(&r)
		if _, bad := errors.AsType[*RowError](err); bad {
			continue
		} else if errors.Is(err, io.EOF) && len(names) == 0 {
			return errors.New("no record is a tf.Example with features")
		} else if errors.Is(err, io.EOF) {
			names.describe(file.Layout, untyped)
			return nil
		} else if err != nil {
			return atRecord(&r, err)
		}
		if !untyped && isSequenceExample(data) {
			return atRecord(&r, errSequenceExample)
		}
		eachFeature(data, names.note)
	}
	return errTooWide
}

// exampleFeatures collects the features of some records by name.
type exampleFeatures map[string]*featureEvidence

// note reports whether the features are still within the limit.
func (f exampleFeatures) note(name, feature []byte) bool {
	evidence := f[string(name)]
	if evidence == nil {
		if !utf8.Valid(name) {
			return true
		}
		evidence = &featureEvidence{}
		f[string(name)] = evidence
	}
	evidence.add(feature)
	return len(f) <= MaxColumns
}

// describe gives a layout the features that were noted.
func (f exampleFeatures) describe(layout *Layout, untyped bool) {
	layout.Columns = slices.Sorted(maps.Keys(f))
	for i := 0; i < len(f) && !untyped; i++ {
		layout.Types = append(layout.Types, f[layout.Columns[i]].typ())
	}
}
