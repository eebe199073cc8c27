package dashboard

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
)

// Curve is a series of values by step. Each point is the mean of Stride values, and has the step of the last of them.
// Stride doubles as the curve grows, so a curve of any length has a bounded size.
type Curve struct {
	Points []Point `json:"points"`
	Stride int     `json:"stride"`
	// Filled is how many values the last point has so far, and Last is the latest of them.
	Filled int     `json:"filled"`
	Last   float64 `json:"last"`
}

// Point is stored as [step, value].
type Point struct {
	Step  int64
	Value float64
}

// MarshalJSON keeps the digits of a float32.
func (p Point) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, "[%d,%s]", p.Step, strconv.FormatFloat(p.Value, 'g', -1, 32)), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Point) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{&p.Step, &p.Value})
}

// end returns the last step, if there is one.
func (c *Curve) end() (step int64, ok bool) {
	if len(c.Points) == 0 {
		return 0, false
	}
	return c.Points[len(c.Points)-1].Step, true
}

// add replaces whatever the curve has from that step on.
func (c *Curve) add(step int64, value float64, room int) {
	if end, ok := c.end(); ok && step < end {
		c.cut(step)
	}
	switch end, ok := c.end(); {
	case !ok:
		*c = Curve{Points: []Point{{step, value}}, Stride: 1, Filled: 1}
	case step == end:
		c.Points[len(c.Points)-1].Value += (value - c.Last) / float64(c.Filled)
	case c.Filled < c.Stride:
		c.Filled++
		last := &c.Points[len(c.Points)-1]
		last.Step, last.Value = step, last.Value+(value-last.Value)/float64(c.Filled)
	default:
		c.Points, c.Filled = append(c.Points, Point{step, value}), 1
	}
	c.Last = value
	c.fit(room)
}

// cut drops the points from a step on.
func (c *Curve) cut(step int64) {
	kept, _ := slices.BinarySearchFunc(c.Points, step, func(p Point, step int64) int { return cmp.Compare(p.Step, step) })
	if kept == len(c.Points) {
		return
	}
	c.Points, c.Filled = c.Points[:kept], c.Stride
	if kept > 0 {
		c.Last = c.Points[kept-1].Value
	}
}

// fit merges neighbours until there are at most room points.
func (c *Curve) fit(room int) {
	for len(c.Points) > room {
		merged := make([]Point, 0, len(c.Points)/2+1)
		for pair := range slices.Chunk(c.Points, 2) {
			p, weight := pair[len(pair)-1], c.Stride
			if len(pair) == 2 && 2*len(merged)+2 == len(c.Points) {
				weight, c.Filled = c.Filled, c.Filled+c.Stride
			}
			p.Value += (pair[0].Value - p.Value) * float64(c.Stride) / float64(c.Stride+weight)
			merged = append(merged, p)
		}
		c.Points, c.Stride = merged, 2*c.Stride
	}
}

func (c Curve) clone() Curve {
	c.Points = append([]Point{}, c.Points...)
	return c
}

// valid reports whether a curve that was read from a file can be added to.
func (c *Curve) valid() bool { return len(c.Points) == 0 || 0 < c.Filled && c.Filled <= c.Stride }
