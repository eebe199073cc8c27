package assess

import (
	"math"
	"slices"
	"strconv"
	"time"
)

// MostValues is the number of different amounts that still get a slice each. The days of a month do.
const MostValues = 32

// Ranges cuts numbers or dates into slices.
type Ranges interface {
	// Start returns the lower bound of the range that holds x.
	Start(x float64) float64
	// Name describes the range with that lower bound.
	Name(start float64) string
}

// edges holds the ascending bounds between ranges of numbers.
type edges []float64

// NumberRanges returns up to ten ranges with round bounds and about equally many of the numbers, which must be sorted.
func NumberRanges(sorted []float64) Ranges {
	var bounds edges
	for left := 10; left > 1; left-- {
		size := len(sorted) / left
		// A bound may move by a fifth of a range to be rounder.
		low, high := sorted[size-size/5], sorted[size+size/5]
		var edge float64
		switch above, _ := slices.BinarySearch(sorted, math.Nextafter(low, math.Inf(1))); {
		case low < high:
			edge = roundest(low, high)
		case sorted[0] < low:
			// A number that is frequent starts a range, and so is not mixed with the smaller ones.
			edge = low
		case above < len(sorted):
			edge = roundest(low, sorted[above])
		default:
			return bounds
		}
		bounds = append(bounds, edge)
		next, _ := slices.BinarySearch(sorted, edge)
		sorted = sorted[next:]
	}
	return bounds
}

// roundest returns a number with the fewest digits that is above low and not above high.
func roundest(low, high float64) float64 {
	if low < 0 && high >= 0 {
		return 0
	}
	for digits := range 17 {
		x, _ := strconv.ParseFloat(strconv.FormatFloat(low/2+high/2, 'e', digits, 64), 64)
		if low < x && x <= high {
			return x
		}
	}
	return high
}

func (e edges) Start(x float64) float64 {
	i, found := slices.BinarySearch(e, x)
	switch {
	case found:
		return e[i]
	case i == 0:
		return math.Inf(-1)
	}
	return e[i-1]
}

func (e edges) Name(start float64) string {
	i, found := slices.BinarySearch(e, start)
	switch {
	case len(e) == 0:
		return "any number"
	case !found:
		return "under " + formatBound(e[0])
	case i == len(e)-1:
		return formatBound(start) + " and over"
	}
	return formatBound(start) + " to under " + formatBound(e[i+1])
}

func formatBound(x float64) string {
	if size := math.Abs(x); size >= 1e6 && size < 1e15 {
		return strconv.FormatFloat(x, 'f', -1, 64)
	}
	return strconv.FormatFloat(x, 'g', -1, 64)
}

// period is a unit of the calendar, in UTC.
type period struct {
	truncate func(time.Time) time.Time
	// layout is for [time.Time.Format].
	layout string
}

func firstOf(year int, month time.Month) time.Time {
	return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
}

var periods = []period{
	{func(t time.Time) time.Time { return t.Truncate(time.Minute) }, "2006-01-02 15:04"},
	{func(t time.Time) time.Time { return t.Truncate(time.Hour) }, "2006-01-02 15:00"},
	{func(t time.Time) time.Time { return t.Truncate(24 * time.Hour) }, "2006-01-02"},
	// Truncate counts from the zero time, which was a Monday.
	{func(t time.Time) time.Time { return t.Truncate(7 * 24 * time.Hour) }, "week of 2006-01-02"},
	{func(t time.Time) time.Time { return firstOf(t.Year(), t.Month()) }, "2006-01"},
	{func(t time.Time) time.Time { return firstOf(t.Year(), time.January) }, "2006"},
	{func(t time.Time) time.Time { return firstOf(t.Year()/10*10, time.January) }, "2006s"},
}

// DateRanges returns the shortest unit of the calendar of which the dates fill at most [MostValues]. The dates are sorted seconds
// since 1970.
func DateRanges(sorted []float64) Ranges {
	for _, p := range periods {
		starts := make([]float64, len(sorted))
		for i, x := range sorted {
			starts[i] = p.Start(x)
		}
		if len(slices.Compact(starts)) <= MostValues {
			return p
		}
	}
	return periods[len(periods)-1]
}

func (p period) Start(seconds float64) float64 {
	return float64(p.truncate(time.Unix(int64(seconds), 0).UTC()).Unix())
}

func (p period) Name(start float64) string { return time.Unix(int64(start), 0).UTC().Format(p.layout) }
