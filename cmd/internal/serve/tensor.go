package serve

import (
	"fmt"

	"github.com/muster/muster/train"
)

// datatype is one of the protocol's types of value.
type datatype struct {
	kind train.Kind
	// size is the bytes of a value in binary form. For text it is those of the length in front.
	size int
}

var datatypes = map[string]datatype{
	"BOOL": {train.Bool, 1}, "BYTES": {train.Text, 4},
	"INT8": {train.Int, 1}, "INT16": {train.Int, 2}, "INT32": {train.Int, 4}, "INT64": {train.Int, 8},
	"UINT8": {train.Uint, 1}, "UINT16": {train.Uint, 2}, "UINT32": {train.Uint, 4}, "UINT64": {train.Uint, 8},
	"FP16": {train.Float32, 2}, "BF16": {train.Float32, 2}, "FP32": {train.Float32, 4}, "FP64": {train.Float64, 8},
}

// datatypeOfKind has the datatype of each kind of output.
var datatypeOfKind = [...]string{
	train.Text: "BYTES", train.Int: "INT64", train.Uint: "UINT64", train.Float32: "FP32", train.Float64: "FP64", train.Bool: "BOOL",
}

// tensor is what an input says of itself. Nothing is allocated by its count until the data has shown that it is as long.
type tensor struct {
	name, typeName string
	datatype
	// Each of its rows has width values.
	rows, width int
}

// tensors checks the inputs of one request against the limits.
type tensors struct {
	server *Server
	// count and values are the inputs so far, and their values.
	count, values int
}

// declare checks an input's datatype and shape. The first dimension counts the rows, and the others make a list of each.
func (ts *tensors) declare(name, typeName string, shape []int64) (tensor, error) {
	t := tensor{name: name, typeName: typeName, datatype: datatypes[typeName], rows: 1, width: 1}
	ts.count++
	switch {
	case ts.count > maxTensors:
		return t, errTooManyTensors
	case name == "":
		return t, invalid("input %d has no name", ts.count)
	case t.size == 0:
		return t, t.invalid("the datatype %.40q is unknown", typeName)
	case len(shape) > maxDimensions:
		return t, t.invalid("the shape has more dimensions than the limit of %d", maxDimensions)
	}
	for i, length := range shape {
		if length < 0 {
			return t, t.invalid("the shape %v has a negative length", shape)
		}
		// Holding each product to just past the limit keeps it from overflowing.
		bounded := int(min(length, maxValues+1))
		if i == 0 {
			t.rows = bounded
		} else {
			t.width = min(t.width*bounded, maxValues+1)
		}
	}
	// An empty list takes room too.
	ts.values += t.rows * max(t.width, 1)
	if ts.values > maxValues {
		return t, tooLarge("input %.80q: with its shape %v, the request has more values than the limit of %d", name, shape, maxValues)
	}
	if name == excludeInput {
		return t, nil
	}
	return t, ts.server.checkRows(t.rows)
}

var errTooManyTensors = tooLarge("the request has more inputs or outputs than the limit of %d", maxTensors)

func (t tensor) count() int { return t.rows * t.width }

// column returns a column that lacks only its values.
func (t tensor) column() train.Column {
	c := train.Column{Name: t.name, Kind: t.kind}
	if t.width != 1 {
		c.Ends = make([]int, t.rows)
		for i := range c.Ends {
			c.Ends[i] = (i + 1) * t.width
		}
	}
	return c
}

func (t tensor) invalid(format string, args ...any) error {
	return invalid("input %.80q: %s", t.name, fmt.Sprintf(format, args...))
}

func (t tensor) checkCount(found int) error {
	if found != t.count() {
		return t.invalid("its shape calls for %d values, and its data has %d", t.count(), found)
	}
	return nil
}

// badValue names the cell in which value number i lies. Rows count from 1.
func (t tensor) badValue(i int, text string) error {
	return invalid("row %d: column %.80s holds %.40q, which is not of its datatype %s", i/t.width+1, t.name, text, t.typeName)
}
