package tensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Type is the type of a tensor's elements.
type Type string

// The types that a model uses.
const (
	F32 Type = "F32"
	U64 Type = "U64"
	U32 Type = "U32"
	U16 Type = "U16"
	U8  Type = "U8"
)

func (t Type) size() int64 {
	switch t {
	case U64:
		return 8
	case U16:
		return 2
	case U8:
		return 1
	}
	return 4
}

// Info declares a tensor.
type Info struct {
	Name  string
	Type  Type
	Shape []int
}

// TableOf declares the two tensors that hold a table's rows: the keys, and then the weights.
func TableOf(name string, rows, width int) []Info {
	return []Info{{KeysName(name), U64, []int{rows}}, {RowsName(name), F32, []int{rows, width}}}
}

// KeysName names the tensor of a table's keys.
func KeysName(table string) string { return table + "/keys" }

// RowsName names the tensor of a table's weights.
func RowsName(table string) string { return table + "/rows" }

type entry struct {
	Type    Type     `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

// Writer fills the tensors of a file, each in order and all in any interleaving.
type Writer struct {
	file io.WriterAt
	// unwritten is the stretch of the file that each tensor has yet to fill.
	unwritten map[string][2]int64
}

// layOut returns a file's header, and where each tensor lies after it.
func layOut(tensors []Info) ([]byte, map[string]entry, error) {
	// The widest elements go first, which aligns them all.
	tensors = slices.SortedStableFunc(slices.Values(tensors), func(a, b Info) int { return cmp.Compare(b.Type.size(), a.Type.size()) })
	entries, end := map[string]entry{}, int64(0)
	for _, t := range tensors {
		size := t.Type.size()
		for _, n := range t.Shape {
			size *= int64(n)
		}
		entries[t.Name] = entry{t.Type, t.Shape, [2]int64{end, end + size}}
		end += size
	}
	header, err := json.Marshal(entries)
	if err != nil {
		return nil, nil, err
	}
	header = append(header, strings.Repeat(" ", -len(header)&7)...)
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), entries, nil
}

// NewWriter writes the header. The file's bytes depend only on the tensors.
func NewWriter(file io.WriterAt, tensors []Info) (*Writer, error) {
	header, entries, err := layOut(tensors)
	if err != nil {
		return nil, err
	}
	w := &Writer{file: file, unwritten: map[string][2]int64{}}
	for name, e := range entries {
		w.unwritten[name] = [2]int64{int64(len(header)) + e.Offsets[0], int64(len(header)) + e.Offsets[1]}
	}
	_, err = file.WriteAt(header, 0)
	return w, err
}

// Append adds data to a tensor.
func (w *Writer) Append(name string, data []byte) error {
	at := w.unwritten[name]
	if int64(len(data)) > at[1]-at[0] {
		return fmt.Errorf("tensor %s got more data than was declared", name)
	}
	w.unwritten[name] = [2]int64{at[0] + int64(len(data)), at[1]}
	_, err := w.file.WriteAt(data, at[0])
	return err
}

// Finish checks that every tensor is full.
func (w *Writer) Finish() error {
	for name, at := range w.unwritten {
		if at[0] != at[1] {
			return fmt.Errorf("tensor %s got less data than was declared", name)
		}
	}
	return nil
}
