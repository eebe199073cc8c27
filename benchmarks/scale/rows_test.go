package main

import (
	"math"
	"os"
	"strconv"
	"strings"
	"testing"
)

func TestBothFormatsHoldTheSameRows(t *testing.T) {
	rows, folder := rowSet{seed: 1, count: 2000}, t.TempDir()
	lines := func(f format) []string {
		path, err := rows.file(folder, f)
		if err != nil {
			t.Fatal(err)
		}
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	}
	table, wabbit := lines(tsv), lines(wabbitText)
	if len(table) != rows.count || len(wabbit) != rows.count {
		t.Fatalf("%d rows gave %d and %d lines", rows.count, len(table), len(wabbit))
	}
	for i, line := range table {
		cells := strings.Split(line, "\t")
		if len(cells) != 40 {
			t.Fatalf("line %q has %d cells", line, len(cells))
		}
		want := []string{map[string]string{"0": "-1", "1": "1"}[cells[0]], "|i"}
		for column, cell := range cells[1 : 1+integers] {
			if n, _ := strconv.Atoi(cell); n > 0 {
				want = append(want, string(rune('a'+column))+":"+strconv.FormatFloat(math.Log1p(float64(n)), 'f', 2, 64))
			}
		}
		want = append(want, "|c")
		for column, cell := range cells[1+integers:] {
			if cell != "" {
				want = append(want, string(rune('a'+column))+cell)
			}
		}
		if wabbit[i] != strings.Join(want, " ") {
			t.Fatalf("line %q became %q, want %q", line, wabbit[i], want)
		}
	}
}

func TestATieCountsHalfInTheAUC(t *testing.T) {
	// Of six pairs, three are in order and one is a tie.
	if got := orderedShare([]float64{3, 1}, []float64{2, 3, 0}); got != 3.5/6 {
		t.Errorf("got %v, want %v", got, 3.5/6)
	}
}
