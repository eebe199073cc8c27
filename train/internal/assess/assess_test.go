package assess

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster/muster/train/internal/feature"
)

func TestASampleIsBoundedEvenAndKeepsUnitsWhole(t *testing.T) {
	const units, each = 20_000, 3
	for name, s := range map[string]*Sample[int]{"items": NewSample[int](3001, 1<<30), "bytes": NewSample[int](1<<30, 30_010)} {
		for i := range units * each {
			s.Offer(uint64(i%units), func() (int, int) { return i % units, 10 })
			if len(s.entries) > 4502 {
				t.Fatalf("%s: the sample holds %d items", name, len(s.entries))
			}
		}
		var quarters [4]int
		kept := s.Units()
		for _, unit := range kept {
			if !slices.Equal(unit, slices.Repeat(unit[:1], each)) {
				t.Fatalf("%s: a unit has the items %v", name, unit)
			}
			quarters[unit[0]*4/units]++
		}
		if len(kept) != 1000 || slices.Min(quarters[:]) < 200 {
			t.Errorf("%s: %d units, by quarters %v", name, len(kept), quarters)
		}
	}
}

// slicesOf names the slices of a column in order, or returns "by value".
func slicesOf(kind feature.AmountKind, count int, value func(i int) float64) string {
	amounts := NewAmounts(false)
	for i := range count {
		amounts.Add(feature.Amount{Kind: kind, X: value(i)})
	}
	scale := amounts.Scale()
	if scale.Ranges == nil {
		return "by value"
	}
	var names []string
	for i := range count {
		names = append(names, scale.Ranges.Name(scale.Slice(feature.Amount{Kind: kind, X: value(i)}, "").Start))
	}
	names = slices.Compact(names)
	return fmt.Sprintf("%d: %s, %s", len(names), strings.Join(names[:2], ", "), names[len(names)-1])
}

func TestAColumnIsSlicedByWhatItHolds(t *testing.T) {
	start := float64(time.Date(2024, 1, 3, 0, 0, 0, 0, time.UTC).Unix())
	every := func(seconds float64) func(int) float64 {
		return func(i int) float64 { return start + seconds*float64(i) }
	}
	mostlyZero := func(i int) float64 { return float64(max(i-8099, 0)) }
	line := func(i int) float64 { return float64(i) }
	for _, c := range []struct {
		kind  feature.AmountKind
		count int
		value func(int) float64
		want  string
	}{
		{feature.AmountNumber, 32, line, "by value"},
		{feature.AmountNumber, 100_000, line, "10: under 10000, 10000 to under 20000, 90000 and over"},
		{feature.AmountWhole, 1000, line, "10: under 100, 100 to under 200, 900 and over"},
		{feature.AmountWhole, 1000, func(i int) float64 { return float64(i / 5) }, "by value"},
		{feature.AmountNumber, 9000, mostlyZero, "10: under 0.5, 0.5 to under 100, 800 and over"},
		{feature.AmountText, 1000, line, "by value"},
		{feature.AmountDate, 1440, every(60), "24: 2024-01-03 00:00, 2024-01-03 01:00, 2024-01-03 23:00"},
		{feature.AmountDate, 240, every(3600), "10: 2024-01-03, 2024-01-04, 2024-01-12"},
		{feature.AmountDate, 40, every(86400), "6: week of 2024-01-01, week of 2024-01-08, week of 2024-02-05"},
		{feature.AmountDate, 360, every(86400), "12: 2024-01, 2024-02, 2024-12"},
		{feature.AmountDate, 50, every(366 * 86400), "6: 2020s, 2030s, 2070s"},
	} {
		if got := slicesOf(c.kind, c.count, c.value); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestAnyNumbersGetAscendingRangesThatHoldThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		numbers := rapid.SliceOfN(rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{0, 1, 7})), 1, 200).Draw(t, "numbers")
		slices.Sort(numbers)
		ranges := NumberRanges(numbers).(edges)
		for i, edge := range ranges {
			if i > 0 && edge <= ranges[i-1] || edge <= numbers[0] || edge > numbers[len(numbers)-1] || ranges.Start(edge) != edge {
				t.Fatalf("the edges are %v", ranges)
			}
		}
	})
}

func TestCurvesHoldTheRightPoints(t *testing.T) {
	outcomes := []Outcome{{0.9, 1, 1}, {0.1, 0, 2}, {0.5, 1, 2}, {0.5, 0, 1}, {0.7, 0, 1}, {0.3, 1, 1}}
	if got, want := ROC(outcomes), []Point{{0, 0}, {0, 0.25}, {0.25, 0.25}, {0.5, 0.75}, {0.5, 1}, {1, 1}}; !slices.Equal(got, want) {
		t.Errorf("the ROC is %v, want %v", got, want)
	}
	if got, want := Calibration(outcomes), []Point{{0.1, 0}, {0.3, 1}, {0.5, 2.0 / 3}, {0.7, 0}, {0.9, 1}}; !slices.Equal(got, want) {
		t.Errorf("the calibration is %v, want %v", got, want)
	}
	if got := ROC(outcomes[:1]); got != nil {
		t.Errorf("one class has the ROC %v", got)
	}
	// Nine ninths add up to more than 1.
	ninths := append(slices.Repeat([]Outcome{{0.9, 1, 1}}, 9), Outcome{0.1, 0, 1})
	if got, want := ROC(ninths), []Point{{0, 0}, {0, 1}, {1, 1}}; !slices.Equal(got, want) {
		t.Errorf("the ROC is %v, want %v", got, want)
	}

	// Labels that are drawn with a uniform probability have the AUC 5/6, and are calibrated.
	random := rand.New(rand.NewPCG(1, 1))
	outcomes = nil
	for range 100_000 {
		p := random.Float64()
		outcomes = append(outcomes, Outcome{p, math.Floor(p + random.Float64()), 1})
	}
	roc, area := ROC(outcomes), 0.0
	for i, p := range roc[1:] {
		area += (p.X - roc[i].X) * (p.Y + roc[i].Y) / 2
	}
	if len(roc) > 402 || math.Abs(area-5.0/6) > 0.004 {
		t.Errorf("the ROC has %d points and the area %g", len(roc), area)
	}
	tenths := Calibration(outcomes)
	if len(tenths) != 10 || slices.ContainsFunc(tenths, func(p Point) bool { return math.Abs(p.X-p.Y) > 0.015 }) {
		t.Errorf("the calibration is %v", tenths)
	}
}
