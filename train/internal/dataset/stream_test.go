package dataset

import (
	"errors"
	"io"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/feature"
)

func (g grid) columns(from, to int) grid {
	var out grid
	for _, row := range g {
		out = append(out, row[from:to])
	}
	return out
}

func TestUnlabelledRowsEncodeAlike(t *testing.T) {
	g := people(600)
	path := write(t, g.csv())
	_, enc := scanned(t, Options{Label: "clicked"}, path)
	want := streamed(t, enc, false, path)
	bare := g.columns(0, 6)
	for _, text := range []string{bare.csv(), bare[1:].csv(), g[1:].csv(), g.with(6, func(string) string { return "" }).csv()} {
		same(t, streamed(t, enc, false, write(t, text)), want)
	}
	for _, names := range [][]string{bare[0], nil} {
		got, err := Encode(enc, names, bare[1:])
		testkit.NoError(t, err)
		same(t, got, want)
	}
	for i, row := range bare[1:] { // alone, a row meets no memo
		got, err := Encode(enc, bare[0], [][]string{row})
		testkit.NoError(t, err)
		var one feature.Rows
		one.TakeRange(want, i, i+1)
		same(t, got, &one)
	}
	same(t, streamed(t, enc, false, write(t, bare[:2].csv())).Keys, want.Keys[:len(enc.Fields)])

	_, err := OpenStream(t.Context(), []string{write(t, bare.csv())}, Options{}, enc, StreamOptions{Labels: true})
	refused[*DataError](t, err, "no column is called clicked")
	_, err = OpenStream(t.Context(), []string{write(t, g.columns(2, 7).csv())}, Options{}, enc, StreamOptions{})
	refused[*DataError](t, err, "no column is called user_id, city")
	_, err = Encode(enc, nil, g.columns(0, 3))
	refused[*DataError](t, err, "3 columns where the training data has 7")
	_, err = Encode(enc, bare[0], [][]string{bare[1], {"1"}})
	refused[*RowError](t, err, "rows:2:", "1 cells")
}

func TestStreamKeepsOrderAndCountsBadRows(t *testing.T) {
	_, enc := scanned(t, Options{Label: "y"}, write(t, "x,c,y\n1,a,0\n2,b,1\n3,a,1\n"))
	paths := []string{write(t, "name,X,C,Y\nann,1,new,1\nbob,oops,a,0\ncy,2,a,0\n"), write(t, gzipped("y;x;c;name\n1;3;b;di\n"))}
	read := func(labels bool) (names []string, bad int64, err error) {
		stream, err := OpenStream(t.Context(), paths, Options{MaxBadRows: 1}, enc, StreamOptions{Labels: labels, Text: []string{"Name"}})
		testkit.NoError(t, err)
		defer stream.Close()
		for {
			batch, err := stream.Next(t.Context(), 2)
			if err != nil {
				return names, stream.BadRows(), err
			}
			names = append(names, batch.Text[0]...)
		}
	}
	names, bad, err := read(true)
	same(t, names, []string{"ann", "cy", "di"})
	if bad != 1 || !errors.Is(err, io.EOF) {
		t.Errorf("got %d bad rows and %v", bad, err)
	}
	_, _, err = read(false)
	refused[*RowError](t, err, paths[0]+":3:", "oops")
}

func TestEncodeSparseRows(t *testing.T) {
	path := write(t, "1 3:0.5 8:1\n0 2:1\n")
	_, enc := scanned(t, Options{}, path)
	want := streamed(t, enc, false, path)
	got, err := Encode(enc, nil, [][]string{{"3:0.5", "8:1"}, {"2:1"}})
	testkit.NoError(t, err)
	same(t, got, want)
	got, err = Encode(enc, []string{"2", "3", "8"}, [][]string{{"", "0.5", "1"}, {"1", "0", ""}})
	testkit.NoError(t, err)
	same(t, got, want)
	_, err = Encode(enc, nil, [][]string{{"3"}})
	refused[*RowError](t, err, "index:value")
}
