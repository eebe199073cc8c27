package feature

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/train/internal/source"
)

func key(field, text string) uint64 { return hash((&Field{Name: field}).seed(), []byte(text)) }

// The keys on the page come from its own Python code.
func TestHashIsAsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../docs/model-format.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range [][2]string{{"city", ""}, {"city", "Zürich"}, {"city", "San Francisco"}, {"age", "3"}} {
		if want := fmt.Sprintf("%#016x", key(c[0], c[1])); !strings.Contains(string(page), want) {
			t.Errorf("the key of %q is %s, which the page does not give", c, want)
		}
	}
}

const storedEncoding = `{
	"version": 1, "task": "binary", "classes": ["no", "yes"], "missing": ["-"],
	"columns": [
		{"name": "Y", "role": "label"}, {"name": "Id", "role": "feature"}, {"name": "Price", "role": "feature"},
		{"name": "At", "role": "feature"}, {"name": "Tags", "role": "feature"}, {"name": "Place", "role": "feature"}
	],
	"fields": [
		{"name": "id", "kind": "categorical", "column": 1, "numbers": true},
		{"name": "tags", "kind": "list", "column": 4},
		{"name": "price", "kind": "numeric", "column": 2, "unit": "€", "missing": ["free"],
			"edges": [2, 10], "common": 0, "log": true, "mean": 1, "deviation": 2},
		{"name": "at/weekday", "kind": "weekday", "column": 3},
		{"name": "at/hour", "kind": "hour", "column": 3}
	],
	"vectors": [{"column": 5, "width": 2, "mean": 1, "deviation": 4}]
}`

func stored(t *testing.T) *Encoding {
	var enc Encoding
	if err := json.Unmarshal([]byte(storedEncoding), &enc); err != nil {
		t.Fatal(err)
	}
	return &enc
}

func TestRowsWorkedOutByHand(t *testing.T) {
	layout := &source.Layout{Columns: []string{"y", "id", "price", "at", "tags", "place"}, Decimal: source.Point}
	encoder, err := NewEncoder(stored(t), source.File{Layout: layout}, true)
	if err != nil {
		t.Fatal(err)
	}
	var (
		got    Rows
		record source.Record
	)
	for i, row := range [][]string{
		{"TRUE", "7.0", "10 €", "2024-02-01T00:30:00+01:00", "a| TRUE ||c|d", "3|1000"},
		{"1", "7", "1", "2024-02-01", "a", "1|2|3"}, // bad, so it leaves nothing
		{"0", "007", "0", "1969-12-28 05:00", "-", "NA|-1"},
		{"no", "null", "free", "", "|", ""},
	} {
		record.Set(row)
		if cause := encoder.Append(&got, &record); (cause != "") != (i == 1) {
			t.Fatalf("row %d: %q", i, cause)
		}
	}
	want := Rows{
		Offsets: []uint32{0, 8, 13, 18},
		Keys: []uint64{
			key("id", "7"), key("tags", "a"), key("tags", "true"), key("tags", "c"), key("tags", "d"),
			key("price", "2"), key("at/weekday", "2"), key("at/hour", "23"),
			key("id", "007"), key("tags", ""), key("price", "common"), key("at/weekday", "6"), key("at/hour", "5"),
			key("id", ""), key("tags", ""), key("price", ""), key("at/weekday", ""), key("at/hour", ""),
		},
		Values: slices.Concat([]float32{1, 0.5, 0.5, 0.5, 0.5}, slices.Repeat([]float32{1}, 13)),
		Fields: []uint16{0, 1, 1, 1, 1, 2, 3, 4, 0, 1, 2, 3, 4, 0, 1, 2, 3, 4},
		Dense:  []float32{float32((math.Log(11) - 1) / 2), 0.5, 5, -0.5, 0, -0.5, 0, 0, 0},
		Labels: []float32{1, 0, 0},
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %v\nwant %v", got, want)
	}

	var taken Rows
	taken.Take(&got, []int32{2, 0})
	want = Rows{
		Offsets: []uint32{0, 5, 13}, Keys: slices.Concat(want.Keys[13:], want.Keys[:8]),
		Values: slices.Concat(want.Values[13:], want.Values[:8]),
		Fields: slices.Concat(want.Fields[13:], want.Fields[:8]), Dense: slices.Concat(want.Dense[6:], want.Dense[:3]),
		Labels: []float32{0, 1},
	}
	if !reflect.DeepEqual(taken, want) {
		t.Fatalf("took %v\nwant %v", taken, want)
	}
}

func TestDamagedEncodingIsRefused(t *testing.T) {
	if err := stored(t).Validate(); err != nil {
		t.Fatal(err)
	}
	for name, damage := range map[string]func(*Encoding){
		"version":   func(e *Encoding) { e.Version = heldVersion + 1 },
		"classes":   func(e *Encoding) { e.Classes = nil },
		"label":     func(e *Encoding) { e.Columns[0].Role = RoleIgnored },
		"column":    func(e *Encoding) { e.Fields[0].Column = 99 },
		"kind":      func(e *Encoding) { e.Fields[1].Kind = Sparse },
		"edges":     func(e *Encoding) { e.Fields[2].Edges[0] = 99 },
		"deviation": func(e *Encoding) { e.Vectors[0].Deviation = 0 },
	} {
		enc := stored(t)
		damage(enc)
		if enc.Validate() == nil {
			t.Errorf("damaged %s: no error", name)
		}
	}
}

func TestBuckets(t *testing.T) {
	justBelow := func(edge, x float64) bool { return edge < x && edge > x-1e-4 }
	numbers := make([]float64, 1000)
	for i := range 100 {
		numbers[i] = float64(1 + i)
	}
	f := Field{Kind: Numeric}
	f.fitNumbers(numbers, 4)
	if f.Common == nil || *f.Common != 0 || !slices.EqualFunc(f.Edges, []float64{26, 51, 76}, justBelow) || !f.Log {
		t.Errorf("900 zeros and 1 to 100: %+v", f)
	}
	f = Field{Kind: Numeric}
	f.fitNumbers([]float64{5, 1, 3, 3, math.Inf(1)}, 4)
	if f.Common != nil || !slices.EqualFunc(f.Edges, []float64{3, 5}, justBelow) || f.Scale != (Scale{Mean: 3, Deviation: math.Sqrt2}) {
		t.Errorf("few values: %+v", f)
	}
	edges := make([]float64, 200)
	for i := range edges {
		edges[i] = float64(i)
	}
	for i := range edges {
		if at, below := bucket(edges, float64(i)), bucket(edges, float64(i)-0.5); at != i+1 || below != i {
			t.Fatalf("edge %d is in bucket %d, and just below it is %d", i, at, below)
		}
	}
}
