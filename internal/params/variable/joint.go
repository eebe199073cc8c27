package variable

import (
	"errors"
	"fmt"
	"io"

	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/spool"
	"github.com/muster/muster/internal/pb"
)

// A joint table keeps several tables that have the same keys, its parts, in one row. A key then has one head and one slot in the index,
// travels once, and is found once. For a linear weight l with Adagrad and an embedding e with row-wise Adagrad, a record is
//
//	l  e0 e1 e2 e3  sum(l)  sum(e)
//
// The weights come first, so to a pull or a push it is an ordinary table of their whole width. Each part is also a table under its own
// id, which reads and sets its columns of the same rows. An ordinary table is its own only part.

const maxParts = 64

// columns says where a table lies in a record.
type columns struct {
	// weights and state count the floats before them.
	weights, width    int
	state, stateWidth int
}

// split returns the table's weights and state.
func (c columns) split(record []float32) (weights, state []float32) {
	return record[c.weights:][:c.width], record[c.state:][:c.stateWidth]
}

// tablesIn returns the tables whose weights make up a table's row.
func tablesIn(v *pb.Variable) []*pb.Variable {
	if len(v.Parts) == 0 {
		return []*pb.Variable{v}
	}
	return Parts(v)
}

// layoutOf returns the columns of each of the tables in a row, and the length of the record.
func layoutOf(v *pb.Variable) (all []columns, length int) {
	weights, state := 0, int(v.Size)
	for _, table := range tablesIn(v) {
		width := int(table.Size)
		stateWidth := recordLength(table.Optimizer, width) - width
		all = append(all, columns{weights: weights, width: width, state: state, stateWidth: stateWidth})
		weights += width
		state += stateWidth
	}
	return all, state
}

// Parts describes the parts of a joint table, with the settings that they have from it. Any other variable has none.
func Parts(v *pb.Variable) (parts []*pb.Variable) {
	for _, p := range v.Parts {
		parts = append(parts, &pb.Variable{
			Id: p.Id, Name: p.Name, Kind: pb.Variable_TABLE, Size: p.Size, Optimizer: p.Optimizer, Init: p.Init,
			Group: v.Group, Memory: v.Memory, SavesState: v.SavesState,
		})
	}
	return parts
}

// checkParts is what Check asks of a joint table in place of an optimizer.
func checkParts(v *pb.Variable, partitions int) error {
	switch {
	case len(v.Parts) > maxParts:
		return fmt.Errorf("it may have %d parts, not %d", maxParts, len(v.Parts))
	case v.Optimizer != nil || v.Init != nil:
		return errors.New("a joint table has no optimizer or starting values of its own: give each part its Optimizer and Start")
	}
	names, width := map[string]bool{v.Name: true}, uint64(0)
	for i, part := range Parts(v) {
		if err := Check(part, partitions); err != nil {
			return fmt.Errorf("part %.40q: %w", part.Name, err)
		}
		if given := v.Parts[i]; limitsRows(given) || given.Memory > 0 || given.SavesState {
			return fmt.Errorf("part %q: every option but the starting values belongs to the joint table", part.Name)
		}
		if names[part.Name] {
			return fmt.Errorf("the name %q occurs twice", part.Name)
		}
		names[part.Name] = true
		width += part.Size
	}
	if width != v.Size {
		return fmt.Errorf("its width is %d, and its parts have %d", v.Size, width)
	}
	return nil
}

// member is a table's rule, with its place in a record.
type member struct {
	*Rule
	columns
}

// part is the share of a joint table's part. The joint table's own share takes the pushes, and saves and stores the rows.
type part struct{ Table }

// TableOf returns a share as a table, or nil if it is not one.
func TableOf(share Share) *Table {
	if p, isPart := share.(*part); isPart {
		return &p.Table
	}
	table, _ := share.(*Table)
	return table
}

// partAt returns the share of one of a joint table's parts.
func (t *Table) partAt(i int) *part {
	own := t.rule.members[i]
	return &part{Table{store: t.store, own: own, members: []member{own}, width: own.width}}
}

func (p *part) Fits(op *frame.Op) bool { return op.Kind != frame.Push && p.Table.Fits(op) }

func (p *part) Save(spool.Space) error { return nil }

func (p *part) Export(*pb.Share, *spool.Spool) {}

func (p *part) ExportChanges(*pb.Share, *spool.Spool) {}

func (p *part) Import(_ spool.Space, head *pb.Share, _ io.Reader) error {
	if len(head.Words) > 0 {
		return errShape
	}
	return nil
}

func (p *part) Mark() {}

func (p *part) Sizes() (whole, changes int, known bool) { return 0, 0, true }
