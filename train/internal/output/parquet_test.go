package output

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestRowsAreWrittenOutAsTheyCome(t *testing.T) {
	var file bytes.Buffer
	table, err := NewParquet(&file, []Column{{Name: "text", Type: Text}, {Name: "list", Type: parquet.Int64Type, List: true}})
	testkit.NoError(t, err)
	const cellBytes = 1 << 16
	const rows = 5 * rowGroupBytes / 2 / cellBytes
	padding := strings.Repeat("x", cellBytes)
	for i := range rows {
		table.AddText(fmt.Sprint(i, padding))
		table.AddList([]parquet.Value{parquet.Int64Value(int64(i)), parquet.Int64Value(7)})
		testkit.NoError(t, table.EndRow())
	}
	early := file.Len()
	testkit.NoError(t, table.Close())
	if early < file.Len()/2 {
		t.Errorf("only %d of %d bytes were written before the end", early, file.Len())
	}
	type row struct {
		Text string  `parquet:"text,optional"`
		List []int64 `parquet:"list,list,optional"`
	}
	read, err := parquet.Read[row](bytes.NewReader(file.Bytes()), int64(file.Len()))
	testkit.NoError(t, err)
	if len(read) != rows {
		t.Fatalf("%d rows were read", len(read))
	}
	for i, r := range read {
		if r.Text != fmt.Sprint(i, padding) || fmt.Sprint(r.List) != fmt.Sprintf("[%d 7]", i) {
			t.Fatalf("row %d is %.20q and %v", i, r.Text, r.List)
		}
	}
}
