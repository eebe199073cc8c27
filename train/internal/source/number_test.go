package source

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestParseNumber(t *testing.T) {
	for _, c := range []struct {
		text    string
		mark    Mark
		want    float64
		verdict Verdict
	}{
		{"-12.5", Point, -12.5, Valid},
		{"+.5e-2", Point, 0.005, Valid},
		{"12,5", UnknownMark, 12.5, Valid},
		{"1,234", Point, 1234, Valid},
		{"1,234", Comma, 1.234, Valid},
		{"1.234", Comma, 1234, Valid},
		{"0,234", UnknownMark, 0.234, Valid},
		{"1,234,567.5", UnknownMark, 1234567.5, Valid},
		{"1.234.567,5", Comma, 1234567.5, Valid},
		{"1 234", UnknownMark, 1234, Valid},
		{"(5)", Point, -5, Valid},
		{"5-", Point, -5, Valid},
		{"−5", Point, -5, Valid},
		{"-Inf", Point, math.Inf(-1), Valid},
		{"18446744073709551616", Point, 1 << 64, Valid},
		{"1,234", UnknownMark, 0, Ambiguous},
		{"12,5", Point, 0, Invalid},
		{"1,23,4", Point, 0, Invalid},
		{"10.0.0.1", Point, 0, Invalid},
		{"192.168.100.200", UnknownMark, 0, Invalid},
		{"1e123456", Point, 0, Invalid},
		{"0x1f", Point, 0, Invalid},
		{"1_000", Point, 0, Invalid},
		{"-", Point, 0, Invalid},
		{".", Point, 0, Invalid},
		{"", Point, 0, Invalid},
	} {
		if got, verdict := ParseNumber([]byte(c.text), c.mark); got != c.want || verdict != c.verdict {
			t.Errorf("%q with mark %q: got %v and verdict %d", c.text, c.mark, got, verdict)
		}
	}
}

// FuzzParseNumber holds the parser to strconv, and a decimal comma to the point that it stands for.
func FuzzParseNumber(f *testing.F) {
	for _, seed := range []string{"0.1", "-0", "123456789.012345", "1e-320", "1.234,5", "(1 000)", "5."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, verdict := ParseNumber([]byte(text), Point)
		if math.IsNaN(got) || got == 0 && math.Signbit(got) {
			t.Fatalf("got %v", got)
		}
		if FewDigits([]byte(text)) != (len(text) <= 8 && AllDigits([]byte(text))) {
			t.Fatal("FewDigits is wrong")
		}
		want, err := strconv.ParseFloat(text, 64)
		if _, exponent, _ := strings.Cut(text, "e"); err != nil || strings.Trim(text, "0123456789.+-e") != "" || len(exponent) > 3 {
			return
		}
		if verdict != Valid || got != want {
			t.Fatalf("got %v and verdict %d, want %v", got, verdict, want)
		}
		if got, verdict := ParseNumber([]byte(strings.Replace(text, ".", ",", 1)), Comma); verdict != Valid || got != want {
			t.Fatalf("with a comma got %v and verdict %d, want %v", got, verdict, want)
		}
	})
}

func TestParseDate(t *testing.T) {
	for _, c := range []struct {
		text  string
		order Order
		want  string
	}{
		{"2024-02-29", UnknownOrder, "2024-02-29 00:00:00"},
		{"2024-02-01T23:30:05.75-01:00", UnknownOrder, "2024-02-02 00:30:05"},
		{"2024/2/1 7:05 UTC", DayFirst, "2024-02-01 07:05:00"},
		{"01/02/2024", DayFirst, "2024-02-01 00:00:00"},
		{"01/02/24 12:10 AM", MonthFirst, "2024-01-02 00:10:00"},
		{"13/02/1969 1:10:00 pm", UnknownOrder, "1969-02-13 13:10:00"},
		{"01.02.2024", MonthFirst, "2024-02-01 00:00:00"},
		{"1-Feb-99", MonthFirst, "1999-02-01 00:00:00"},
		{"February 1, 2024", DayFirst, "2024-02-01 00:00:00"},
		{"01/02/2024", UnknownOrder, "ambiguous"},
		{"13/02/2024", MonthFirst, "invalid"},
		{"2023-02-29", UnknownOrder, "invalid"},
		{"2024-02-01 25:00", UnknownOrder, "invalid"},
		{"2024-02-01x", UnknownOrder, "invalid"},
		{"1.2.10", UnknownOrder, "invalid"},
		{"12 11 2024", UnknownOrder, "invalid"},
	} {
		seconds, verdict := ParseDate([]byte(c.text), Orders{Plain: c.order})
		date := time.Unix(int64(seconds), 0).UTC().Format(time.DateTime)
		got := [...]string{Invalid: "invalid", Ambiguous: "ambiguous", Valid: date}[verdict]
		if got != c.want {
			t.Errorf("%q: got %s, want %s", c.text, got, c.want)
		}
	}
}

func FuzzParseDate(f *testing.F) {
	for _, seed := range []string{"2024-02-01T23:30:05.75-01:00", "1969-12-31T23:59:59Z", "Jan 2, 2006 3:04 pm", "1/2/03"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, verdict := ParseDate([]byte(text), Orders{})
		if want, err := time.Parse(time.RFC3339, text); err == nil && len(text) <= 48 && (verdict != Valid || got != float64(want.Unix())) {
			t.Fatalf("got %v and verdict %d, want %v", got, verdict, want.Unix())
		}
	})
}
