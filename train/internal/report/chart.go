package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/train/internal/assess"
)

// The square that a chart's curves are drawn in. page.html has the same numbers.
const plotLeft, plotTop, plotSide = 62, 10, 300

// Chart draws curves against the diagonal. Both axes have the same scale.
type Chart struct {
	Title, X, Y string
	// Dots marks each point.
	Dots   bool
	Curves []Curve
}

// Curve is a line of a chart.
type Curve struct {
	Name   string
	Points []assess.Point
}

// Drawing is a chart in the coordinates of its picture.
type Drawing struct {
	Ticks []mark
	Lines []line
}

type mark struct {
	X, Y float64
	Text string
}

type line struct {
	Number int
	Points string
	Dots   []mark
}

// Draw lays the chart out.
func (c Chart) Draw() Drawing {
	low, high := math.Inf(1), math.Inf(-1)
	for _, curve := range c.Curves {
		for _, p := range curve.Points {
			low = min(low, p.X, p.Y)
			high = max(high, p.X, p.Y)
		}
	}
	ticks := ticksOver(low, high)
	low, high = ticks[0], ticks[len(ticks)-1]
	place := func(p assess.Point, text string) mark {
		x := plotLeft + plotSide*(p.X-low)/(high-low)
		y := plotTop + plotSide*(high-p.Y)/(high-low)
		return mark{math.Round(10*x) / 10, math.Round(10*y) / 10, text}
	}
	var d Drawing
	for _, tick := range ticks {
		d.Ticks = append(d.Ticks, place(assess.Point{X: tick, Y: tick}, tickText(tick)))
	}
	// The first curve is drawn last, so that it lies on top.
	for i, curve := range slices.Backward(c.Curves) {
		var points strings.Builder
		var dots []mark
		for _, p := range curve.Points {
			m := place(p, fmt.Sprintf("predicted %.4g, observed %.4g", p.X, p.Y))
			fmt.Fprintf(&points, "%g,%g ", m.X, m.Y)
			if c.Dots {
				dots = append(dots, m)
			}
		}
		d.Lines = append(d.Lines, line{i, points.String(), dots})
	}
	return d
}

// ticksOver returns from two to seven round numbers that span an interval.
func ticksOver(low, high float64) (ticks []float64) {
	// The interval is kept wide enough for the ticks to differ in the digits that are shown.
	span := max(high-low, 1e-3*math.Abs(high), 1e-30)
	power := math.Pow(10, math.Floor(math.Log10(span/5)))
	step := 10 * power
	for _, multiple := range []float64{5, 2, 1} {
		if 5*multiple*power >= span {
			step = multiple * power
		}
	}
	for i := math.Floor(low / step); len(ticks) < 2 || ticks[len(ticks)-1] < high; i++ {
		ticks = append(ticks, i*step)
	}
	return ticks
}

func tickText(x float64) string {
	switch size := math.Abs(x); {
	case size >= 1e6 && size < 1e9:
		return tickText(x/1e6) + "M"
	case size >= 1e4 && size < 1e6:
		return tickText(x/1e3) + "k"
	}
	return strconv.FormatFloat(x, 'g', 5, 64)
}

// Bar shows a value as its distance from zero, with an interval. Its fields are percentages of the cell's width.
type Bar struct{ Zero, Left, Width, Low, High float64 }

// Scale is the span of the bars of a column. It always includes zero.
type Scale struct{ low, high float64 }

// Include widens the scale to hold some values.
func (s *Scale) Include(values ...float64) {
	for _, x := range values {
		s.low = min(s.low, x)
		s.high = max(s.high, x)
	}
}

// Bar returns the bar of a value. It shows no interval if low and high are equal.
func (s *Scale) Bar(value, low, high float64) *Bar {
	place := func(x float64) float64 {
		if s.low == s.high {
			return 50
		}
		return 1 + 98*(x-s.low)/(s.high-s.low)
	}
	left := place(min(value, 0))
	return &Bar{Zero: place(0), Left: left, Width: place(max(value, 0)) - left, Low: place(low), High: place(high)}
}
