package serve

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"

	"github.com/muster/muster/train"
)

// The binary form of a tensor is its values in little-endian order, with the length of each text before it.
// Triton's extension of REST and gRPC's raw contents both use it.

func (t tensor) fromBinary(data []byte) (train.Column, error) {
	if t.kind == train.Text {
		return t.textFromBinary(data)
	}
	if len(data) != t.count()*t.size {
		return train.Column{}, t.invalid("its shape and datatype call for %d bytes, and its data has %d", t.count()*t.size, len(data))
	}
	c := t.column()
	switch t.kind {
	case train.Bool:
		c.Bools = fromWords(t, data, func(word uint64) bool { return word != 0 })
	case train.Uint:
		c.Uints = fromWords(t, data, func(word uint64) uint64 { return word })
	case train.Int:
		spare := 64 - 8*t.size
		c.Ints = fromWords(t, data, func(word uint64) int64 { return int64(word<<spare) >> spare })
	default:
		c.Floats = fromWords(t, data, floatOfBits[t.typeName])
	}
	return c, nil
}

var floatOfBits = map[string]func(uint64) float64{
	"FP16": func(bits uint64) float64 { return float64(float16.Frombits(uint16(bits)).Float32()) },
	"BF16": func(bits uint64) float64 { return float64(math.Float32frombits(uint32(bits) << 16)) },
	"FP32": func(bits uint64) float64 { return float64(math.Float32frombits(uint32(bits))) },
	"FP64": math.Float64frombits,
}

func fromWords[T any](t tensor, data []byte, convert func(word uint64) T) []T {
	values := make([]T, t.count())
	for i := range values {
		var word uint64
		switch at := data[i*t.size:]; t.size {
		case 1:
			word = uint64(at[0])
		case 2:
			word = uint64(binary.LittleEndian.Uint16(at))
		case 4:
			word = uint64(binary.LittleEndian.Uint32(at))
		default:
			word = binary.LittleEndian.Uint64(at)
		}
		values[i] = convert(word)
	}
	return values
}

func (t tensor) textFromBinary(data []byte) (train.Column, error) {
	// The cells share one string.
	all := string(data)
	texts := make([]string, 0, min(t.count(), len(data)/t.size))
	for at := 0; at < len(data); {
		if len(texts) == t.count() {
			return train.Column{}, t.invalid("its shape calls for %d values, and its data has more", t.count())
		}
		start := at + t.size
		if start > len(data) || int(binary.LittleEndian.Uint32(data[at:])) > len(data)-start {
			return train.Column{}, t.invalid("its data ends within value %d", len(texts)+1)
		}
		at = start + int(binary.LittleEndian.Uint32(data[at:]))
		texts = append(texts, all[start:at])
	}
	if err := t.checkCount(len(texts)); err != nil {
		return train.Column{}, err
	}
	c := t.column()
	c.Text = texts
	return c, nil
}

// appendBinary appends an output in the datatype of its kind.
func appendBinary(out []byte, c *train.Column) []byte {
	for _, text := range c.Text {
		out = binary.LittleEndian.AppendUint32(out, uint32(len(text)))
		out = append(out, text...)
	}
	for _, n := range c.Ints {
		out = binary.LittleEndian.AppendUint64(out, uint64(n))
	}
	for _, n := range c.Uints {
		out = binary.LittleEndian.AppendUint64(out, n)
	}
	for _, x := range c.Floats {
		if c.Kind == train.Float32 {
			out = binary.LittleEndian.AppendUint32(out, math.Float32bits(float32(x)))
		} else {
			out = binary.LittleEndian.AppendUint64(out, math.Float64bits(x))
		}
	}
	for _, yes := range c.Bools {
		var bit byte
		if yes {
			bit = 1
		}
		out = append(out, bit)
	}
	return out
}
