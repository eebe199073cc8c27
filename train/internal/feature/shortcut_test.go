package feature

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/source"
)

// randomEncoding has a field with one key for each of its columns, with any of the rules for spelling.
func randomEncoding(random *rand.Rand) (*Encoding, source.File) {
	enc, layout := &Encoding{Version: Version}, &source.Layout{Decimal: source.Point}
	rarely := func() bool { return random.IntN(5) == 0 }
	if rarely() {
		enc.Missing = []string{"absent"}
	}
	for column := range 1 + random.IntN(8) {
		f := Field{Name: fmt.Sprint("c", column), Kind: Categorical, Column: column, Numbers: rarely()}
		f.Booleans, f.UUIDs, f.Unpadded, f.Caseless = rarely(), rarely(), rarely(), random.IntN(2) == 0
		if random.IntN(3) == 0 {
			f = Field{Name: f.Name, Kind: Numeric, Column: column, Edges: []float64{1, 7, 300}, Scale: Scale{Log: true, Deviation: 2}}
		}
		enc.Fields, enc.Columns = append(enc.Fields, f), append(enc.Columns, Column{Name: f.Name, Role: RoleFeature})
		layout.Columns = append(layout.Columns, f.Name)
	}
	return enc, source.File{Layout: layout}
}

func randomCell(random *rand.Rand, kind Kind) string {
	special := []string{"", "NA", "null", "absent", "TRUE", "False", "yes", "007", "7.0", "+7", "Éclair", "1e3", "12345678", "1234567"}
	switch draw := random.IntN(20); {
	case draw == 0, draw < 8 && kind != Numeric:
		return special[random.IntN(len(special))]
	case draw < 12, kind == Numeric:
		return fmt.Sprint(random.IntN(1 << random.IntN(32)))
	}
	cell := make([]byte, random.IntN(12))
	for i := range cell {
		cell[i] = "abcdef0123456789@[`{AZ"[random.IntN(22)]
	}
	return string(cell)
}

// plainRow encodes some cells one by one, by the rules alone.
func plainRow(e *Encoder, cells []string) (keys []uint64, dense []float32, cause string) {
	for i := range e.fields {
		f, cell := &e.fields[i], []byte(cells[i])
		key, x, v := e.encodeCell(f, cell)
		if v != source.Valid {
			return nil, nil, e.explain(f, cell, v)
		}
		keys = append(keys, key)
		if f.width > 0 {
			dense = append(dense, x)
		}
	}
	return keys, dense, ""
}

func TestShortcutsChangeNothing(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 1))
		enc, file := randomEncoding(random)
		e := testkit.Must(NewEncoder(enc, file, false))
		var (
			record source.Record
			rows   Rows
		)
		for range 4 * memoAfter {
			var cells []string
			for _, f := range enc.Fields {
				cells = append(cells, randomCell(random, f.Kind))
			}
			record.Set(cells)
			rows.Reset()
			cause := e.Append(&rows, &record)
			keys, dense, wantCause := plainRow(e, cells)
			if cause != wantCause || !slices.Equal(rows.Keys, keys) || !slices.Equal(rows.Dense, dense) {
				t.Fatalf("seed %d, %q: got %x %v %q, want %x %v %q", seed, cells, rows.Keys, rows.Dense, cause, keys, dense, wantCause)
			}
		}
	}
}

func TestRowsOfAPatternActLikeOthers(t *testing.T) {
	own := Rows{
		Offsets: []uint32{0, 2, 4, 6}, Keys: []uint64{1, 2, 3, 4, 5, 6}, Values: []float32{1, 1, 1, 1, 1, 1},
		Fields: []uint16{0, 1, 0, 1, 0, 1}, Dense: []float32{1, 2, 3, 4, 5, 6}, Labels: []float32{0, 1, 0},
	}
	pattern := Pattern{Fields: 2}
	reused, shared := Rows{}, Rows{Keys: own.Keys, Dense: own.Dense, Labels: own.Labels}
	pattern.Complete(&reused, 2)
	pattern.Complete(&shared, 3)
	pattern.Complete(&reused, 3)
	reused.Reset()
	reused.add(9, 9, 9)
	for _, indexes := range [][]int32{{1}, {2, 0, 1}, {2, 2, 1, 0}} {
		var got, want Rows
		got.Take(&shared, indexes)
		want.Take(&own, indexes)
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%v: got %v, want %v", indexes, got, want)
		}
	}
}
