package variable

import (
	"io"
	"math"
	"slices"

	"github.com/muster/muster/internal/params/slab"
	"github.com/muster/muster/internal/pb"
)

// Records are weights with their optimizer's state: those of some of a table's rows, or of a dense variable.
type Records struct {
	// IDs has the id of each row. It is nil for a dense variable.
	IDs     []uint64
	Weights []float32
	// Slots has the optimizer's state, each slot laid out as Weights is, or with one float a row for row-wise Adagrad.
	Slots [][]float32
	// Steps has the count of updates for each row, or one count for a dense variable.
	Steps []uint32
}

// add appends some weights with their state.
func (r *Records) add(weights, state []float32) {
	r.Weights = append(r.Weights, weights...)
	for i := range r.Slots {
		width := len(state) / len(r.Slots)
		r.Slots[i] = append(r.Slots[i], state[i*width:][:width]...)
	}
}

// Stored is one of the arrays that Export or ExportChanges wrote for a share.
type Stored struct {
	// Offset counts the words of the share's arrays before it, and Length its own.
	Offset, Length uint64
	// Whole says that it replaces what earlier checkpoints hold. Otherwise it has the rows that have changed since.
	Whole bool
}

// FindStored locates a share's records: those of the saved twin if that holds the state, and otherwise the current ones.
// Changes that leave the twin as it was give an empty array.
func FindStored(v *pb.Variable, head *pb.Share) (Stored, error) {
	arrays, current := []int{3}, 0
	if v.Kind == pb.Variable_DENSE {
		arrays = []int{2}
	} else if head.Delta {
		arrays, current = []int{4, 5}, 1
	}
	if !slices.Contains(arrays, len(head.Words)) {
		return Stored{}, errShape
	}
	array := current
	if v.SavesState {
		array = slices.Max(arrays) - 1
	}
	if array == len(head.Words) {
		return Stored{}, nil
	}
	found := Stored{Length: head.Words[array], Whole: v.SavesState || !head.Delta}
	for _, words := range head.Words[:array] {
		found.Offset += words
	}
	return found, nil
}

// ReadRows passes on the rows of a table's stored array, a few megabytes at a time. Of a joint table it reads one part.
func ReadRows(v *pb.Variable, part int, length uint64, from io.Reader, visit func(Records) error) error {
	layout, record := layoutOf(v)
	stride, slots := slab.HeadWords+record, Slots(tablesIn(v)[part].Optimizer)
	pageLength := uint64(max(pageFloats/stride, 1) * stride)
	for ; length > 0; length -= min(length, pageLength) {
		page := Records{Slots: make([][]float32, slots)}
		err := readBatches(from, min(length, pageLength), stride, func(batch []float32) {
			for row := range slices.Chunk(batch, stride) {
				head, record := slab.Split(row)
				page.IDs = append(page.IDs, head.Key())
				page.Steps = append(page.Steps, head.Steps)
				page.add(layout[part].split(record))
			}
		})
		if err != nil {
			return err
		}
		if err := visit(page); err != nil {
			return err
		}
	}
	return nil
}

// ReadBlock appends a dense variable's stored block of n weights to the blocks before it.
func ReadBlock(v *pb.Variable, head *pb.Share, n int, length uint64, from io.Reader, to *Records) error {
	want := recordLength(v.Optimizer, n)
	if v.SavesState {
		want++
	}
	if length != uint64(want) {
		return errShape
	}
	var record []float32
	if err := readBatches(from, length, 1, func(batch []float32) { record = append(record, batch...) }); err != nil {
		return err
	}
	to.add(record[:n], record[n:recordLength(v.Optimizer, n)])
	to.Steps = []uint32{uint32(head.Clock)}
	if v.SavesState {
		to.Steps[0] = math.Float32bits(record[want-1])
	}
	return nil
}
