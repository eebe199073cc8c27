package nn

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
)

// ranks is the number of weights that a list has for the distances from each of its ends.
const ranks = 16

// Pool is [Concat], but it learns how much each place in a list counts. It counts places from both ends, so a history may have its
// latest item first or last. An item's value is multiplied by 1 plus the weights of its two distances, which start at 0.
type Pool struct {
	concat *Concat
	inputs []string
	// lists gives the place of a field's row in weights. weights is nil if none of the fields is a list.
	lists   places
	weights *Parameter
	dots    []float32
}

// NewPool returns a layer over the given fields, followed by the given numeric features, which must be none or all of the shape's.
// If some of the fields are among shape.Lists, it has the parameter NAME.places.
func NewPool(name string, table *Parameter, shape Shape, fields []int, dense int) *Pool {
	p := &Pool{concat: NewConcat(table, fields, dense)}
	var lists []int
	var names []string
	for _, field := range fields {
		for k := range table.Size() {
			p.inputs = append(p.inputs, fmt.Sprintf("%s#%d", shape.Fields[field], k))
		}
		if slices.Contains(shape.Lists, field) {
			lists = append(lists, field)
			names = append(names, shape.Fields[field])
		}
	}
	p.inputs = append(p.inputs, shape.Numbers[:dense]...)
	if len(lists) > 0 {
		p.lists = placesOf(lists, 2*ranks)
		p.weights = &Parameter{Name: name + ".places", Shape: []int{len(lists), 2, ranks}, Rate: 1, Bias: true, Parts: names}
	}
	return p
}

// Parameters returns the weights of places, if there are lists. It leaves out the table, which layers may share.
func (p *Pool) Parameters() []*Parameter {
	if p.weights == nil {
		return nil
	}
	return []*Parameter{p.weights}
}

// Width returns the number of outputs.
func (p *Pool) Width() int { return p.concat.Width() }

// Inputs names the outputs, as the Parts of the weights that they feed.
func (p *Pool) Inputs() []string { return p.inputs }

// Forward returns the outputs.
func (p *Pool) Forward(b *Batch) []float32 {
	p.concat.list(b)
	if p.weights != nil {
		p.eachList(b, func(items []kernel.Entry, _ []float32, place int) {
			fromStart, fromEnd := ends(p.weights.Value, place)
			for i := range items {
				items[i].Value *= 1 + fromStart[rank(i)] + fromEnd[rank(len(items)-1-i)]
			}
		})
	}
	return p.concat.pool(b)
}

// Backward takes the gradient of the outputs, adds to the table's, and sets that of the places.
func (p *Pool) Backward(b *Batch, grad []float32) {
	p.concat.Backward(b, grad)
	if p.weights == nil {
		return
	}
	table := p.concat.table
	clear(p.weights.Grad)
	p.eachList(b, func(items []kernel.Entry, values []float32, place int) {
		p.dots = compute.Resize(p.dots, len(items))
		kernel.EntryDots(p.dots, grad, table.Value, items, table.Size())
		fromStart, fromEnd := ends(p.weights.Grad, place)
		for i, dot := range p.dots {
			slope := values[i] * dot
			fromStart[rank(i)] += slope
			fromEnd[rank(len(items)-1-i)] += slope
		}
	})
}

// eachList visits each list of each example, with its part of the concat's entries, its values in the batch, and the place of its weights.
func (p *Pool) eachList(b *Batch, visit func(items []kernel.Entry, values []float32, place int)) {
	entries := p.concat.entries
	for example := range b.Len() {
		first, limit := int(b.Offsets[example]), int(b.Offsets[example+1])
		for first < limit {
			field, end := b.Fields[first], first+1
			for end < limit && b.Fields[end] == field {
				end++
			}
			if place := p.lists.of(field); place >= 0 {
				visit(entries[:end-first], b.Values[first:end], place)
			}
			if p.concat.places.of(field) >= 0 {
				entries = entries[end-first:]
			}
			first = end
		}
	}
}

// ends returns a list's numbers for the distances from its start, and for those from its end.
func ends(numbers []float32, place int) (fromStart, fromEnd []float32) {
	return numbers[place:][:ranks], numbers[place+ranks:][:ranks]
}

// rank tells the first eight distances apart, and then those from 8, from 16, from 32 and so on.
func rank(distance int) int {
	if distance < 8 {
		return distance
	}
	return min(4+bits.Len(uint(distance)), ranks-1)
}
