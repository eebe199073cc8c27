package dataset

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

const firstSecond = 1_700_000_000

func stamp(seconds int) string { return time.Unix(int64(seconds), 0).UTC().Format(time.RFC3339) }

// kindsOf lists the kinds of a column's fields, and marks those that are held.
func kindsOf(enc *feature.Encoding, column string) string {
	var kinds []string
	for _, f := range enc.Fields {
		if enc.Columns[f.Column].Name == column && f.Held != nil {
			kinds = append(kinds, "held")
		} else if enc.Columns[f.Column].Name == column {
			kinds = append(kinds, string(f.Kind))
		}
	}
	slices.Sort(kinds)
	return strings.Join(kinds, " ")
}

// events writes rows with one column to judge, beside a label and a category.
func events(t *testing.T, column string, first, rows int, cell func(i int) any) []Listed {
	t.Helper()
	listed, err := List(t.Context(), []string{write(t, lines("y,shop,"+column, rows, func(i int) string {
		return fmt.Sprintf("%d,s%d,%v", i%3/2, i%5, cell(first+i))
	}))})
	if err != nil {
		t.Fatal(err)
	}
	return listed
}

func TestAStreamsColumnsDoNotRunOffTheirBuckets(t *testing.T) {
	// jumbled is i, but out of order within each 400.
	jumbled := func(i int) int { return i - i%400 + i*263%400 }
	for _, c := range []struct {
		column, time string
		cell         func(i int) any
		// fresh is for a new model, and warm for one that a batch job has trained.
		fresh, warm string
	}{
		{"at", "", func(i int) any { return firstSecond + 90_000*i }, "", "held"},
		{"at", "", func(i int) any { return (firstSecond + 7*jumbled(i)) * 1000 }, "", "held"},
		{"at", "", func(i int) any { return (firstSecond + 7*jumbled(i)) * 1_000_000 }, "", ""},
		{"ts", "", func(i int) any { return firstSecond + 1 + i/20 }, "", "held"},
		{"at", "", func(i int) any { return stamp(firstSecond + 9001*jumbled(i)) }, "hour weekday", "held hour weekday"},
		{"tick", "tick", func(i int) any { return float64(jumbled(i)) / 3 }, "", "held"},
		{"born", "", func(i int) any { return stamp(i * 263 % 400 * 86400 * 30)[:10] }, "time weekday", "time weekday"},
		{"user_id", "", func(i int) any { return 1 + i/100 }, "categorical", "numeric"},
		{"item_id", "", func(i int) any { return firstSecond + jumbled(i) }, "categorical", ""},
		{"event_id", "", func(i int) any { return fmt.Sprint("e", i) }, "", ""},
		{"views", "", func(i int) any { return i * i % 13 }, "numeric", "numeric"},
	} {
		opts, scanner := Options{Label: "y", Time: c.time}, &Scanner{Stream: true}
		first, later := events(t, c.column, 0, 400, c.cell), events(t, c.column, 40_000, 400, c.cell)
		_, fresh, err := scanner.Learn(t.Context(), first, opts)
		if err != nil {
			t.Fatal(err)
		}
		if got := kindsOf(fresh, c.column); got != c.fresh {
			t.Errorf("in a new model %s, as %v, is %q, want %q", c.column, c.cell(1), got, c.fresh)
		}
		_, batch, err := new(Scanner).Learn(t.Context(), first, opts)
		if err != nil {
			t.Fatal(err)
		}
		before := travel(t, batch)
		// The stream may have no rows yet.
		for _, sample := range [][]Listed{later, nil} {
			warm, err := scanner.Inherit(t.Context(), sample, opts, batch)
			if err != nil {
				t.Fatal(err)
			}
			if got := kindsOf(warm, c.column); got != c.warm || (warm.Version == 3) != strings.Contains(got, "held") {
				t.Errorf("in a warm start %s, as %v, is %q in version %d, want %q", c.column, c.cell(1), got, warm.Version, c.warm)
			}
			found, err := new(Scanner).Describe(t.Context(), later, opts, warm)
			if err != nil || warm.Validate() != nil || warm.Version == 3 && found.Notes != nil {
				t.Errorf("later rows of %s, as %v, give %v and %v", c.column, c.cell(1), found, err)
			}
		}
		same(t, batch, before)
	}
}

func TestAStreamsCountsHaveRoomToGrow(t *testing.T) {
	scanner, opts := &Scanner{Stream: true}, Options{Label: "y"}
	count := func(times int) []Listed {
		return events(t, "views", 0, 400, func(i int) any { return times * (1 + i*i%13) })
	}
	_, enc, err := scanner.Learn(t.Context(), count(1), opts)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := scanner.Describe(t.Context(), count(1000), opts, enc); err != nil {
		t.Errorf("counts that have grown are refused: %v", err)
	}
	keys := streamed(t, enc, true, write(t, "y,shop,views\n1,s1,13\n1,s1,100\n1,s1,1000\n1,s1,100000\n")).Keys
	if distinct := len(slices.Compact(slices.Sorted(slices.Values(keys)))); distinct != 5 {
		t.Errorf("a shop and four counts have %d keys", distinct)
	}
	again, err := scanner.Inherit(t.Context(), nil, opts, enc)
	if err != nil {
		t.Fatal(err)
	}
	same(t, again.Fields, enc.Fields)
}

func TestEventTimesAreReadInAnyUnit(t *testing.T) {
	first := events(t, "at", 0, 9, func(i int) any { return i })
	_, enc, err := (&Scanner{Stream: true}).Learn(t.Context(), first, Options{Label: "y", Time: "at"})
	if err != nil {
		t.Fatal(err)
	}
	const midnight = 1_704_067_200
	cells := map[string]uint32{
		"1704067200": midnight, "1704067200.5": midnight, "1704067200000": midnight, "1704067200000000": midnight,
		"1704067200000000000": midnight, `"2024-01-01"`: midnight, `"2024-01-01T01:00:00+01:00"`: midnight, "20240101": midnight, "60": 60,
		`"9999-12-31"`: feature.NoTime, "-5": feature.NoTime, "null": feature.NoTime, `"week 9"`: feature.NoTime,
	}
	for cell, want := range cells {
		message := fmt.Appendf(nil, `{"y": 1, "shop": "s1", "at": %s}`, cell)
		rows, causes := EncodeMessages(Options{Format: string(source.JSONL)}, enc.WithTime("at"), [][]byte{message})
		if !slices.Equal(rows.Times, []uint32{want}) {
			t.Errorf("%s is read as %v, want %d: %q", cell, rows.Times, want, causes)
		}
	}
}
