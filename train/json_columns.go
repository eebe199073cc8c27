package train

import (
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/train/internal/source"
)

// ColumnsOfJSON turns JSON objects, one for each row, into columns for a [Live] that has the given inputs.
// It reads them exactly as the lines of a JSON Lines file, and refuses those that make more than maxCells cells.
func ColumnsOfJSON(rows [][]byte, inputs []Column, maxCells int) ([]Column, error) {
	expected := make([]string, len(inputs))
	for i, input := range inputs {
		expected[i] = input.Name
	}
	var columns []Column
	err := source.JSONObjects(rows, expected, maxCells, func(layout *source.Layout, r *source.Record) {
		if columns == nil {
			columns = make([]Column, len(layout.Columns))
			for i, name := range layout.Columns {
				columns[i] = Column{Name: name, Kind: Text, Text: make([]string, 0, len(rows)), typed: &layout.Types[i]}
			}
		}
		// The cells of a row share one string.
		text := string(r.Text)
		for i, cell := range r.Cells {
			columns[i].Text = append(columns[i].Text, text[cell.Start:cell.End])
		}
	})
	if err != nil {
		return nil, fault.New(codes.InvalidArgument, "%v", err)
	}
	return columns, nil
}
