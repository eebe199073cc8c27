package nn

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/muster/muster/internal/compute/kernel"
)

// ranks is the number of weights that a list has for the distances from each of its ends.
const ranks = 16

// Pool is [Concat], but it learns how much each place in a list counts. It counts places from both ends, so a history may have its
// latest item first or last. An item's value is multiplied by 1 plus the weights of its two distances, which start at 0.
type Pool struct {
	concat *Concat
	inputs []string
	// lists gives a field's row in weights. weights is nil if none of the fields is a list.
	lists    places
	weights  *Parameter
	weighted Batch
	values   []float32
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
		p.lists = placesOf(lists)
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
	if p.weights == nil {
		return p.concat.Forward(b)
	}
	p.values = append(p.values[:0], b.Values...)
	p.eachItem(b, func(_, entry, fromStart, fromEnd int) {
		p.values[entry] *= 1 + p.weights.Value[fromStart] + p.weights.Value[fromEnd]
	})
	p.weighted = *b
	p.weighted.Values = p.values
	return p.concat.Forward(&p.weighted)
}

// Backward takes the gradient of the outputs, adds to the table's, and sets that of the places.
func (p *Pool) Backward(b *Batch, grad []float32) {
	if p.weights == nil {
		p.concat.Backward(b, grad)
		return
	}
	p.concat.Backward(&p.weighted, grad)
	table, dim := p.concat.table, p.concat.table.Size()
	clear(p.weights.Grad)
	p.eachItem(b, func(example, entry, fromStart, fromEnd int) {
		ofField := row(row(grad, example, p.Width()), p.concat.places.of(b.Fields[entry]), dim)
		slope := b.Values[entry] * kernel.Dot(ofField, row(table.Value, int(b.Index[entry]), dim))
		p.weights.Grad[fromStart] += slope
		p.weights.Grad[fromEnd] += slope
	})
}

// eachItem visits the entries of the lists, each with the indexes of its two weights.
func (p *Pool) eachItem(b *Batch, visit func(example, entry, fromStart, fromEnd int)) {
	for example := range b.Len() {
		first, limit := int(b.Offsets[example]), int(b.Offsets[example+1])
		for first < limit {
			end := first + 1
			for end < limit && b.Fields[end] == b.Fields[first] {
				end++
			}
			if list := p.lists.of(b.Fields[first]); list >= 0 {
				for entry := first; entry < end; entry++ {
					visit(example, entry, 2*list*ranks+rank(entry-first), (2*list+1)*ranks+rank(end-1-entry))
				}
			}
			first = end
		}
	}
}

// rank tells the first eight distances apart, and then those from 8, from 16, from 32 and so on.
func rank(distance int) int {
	if distance < 8 {
		return distance
	}
	return min(4+bits.Len(uint(distance)), ranks-1)
}
