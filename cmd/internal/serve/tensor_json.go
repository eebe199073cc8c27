package serve

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/muster/muster/train"
)

// scalars steps through the values of a JSON array, however deep it nests. The JSON must be valid, which makes this several times
// as fast as a decoder.
type scalars struct {
	rest string
}

// next returns a value as it is written, or "" at the end.
func (s *scalars) next() string {
	text, start := s.rest, 0
	for start < len(text) && isPunctuation[text[start]] {
		start++
	}
	end := start
	if start < len(text) && text[start] == '"' {
		for end++; text[end] != '"'; end++ {
			if text[end] == '\\' {
				end++
			}
		}
		end++
	} else {
		for end < len(text) && !isPunctuation[text[end]] && text[end] != '"' {
			end++
		}
	}
	s.rest = text[end:]
	return text[start:end]
}

var isPunctuation = [256]bool{'[': true, ']': true, ',': true, ' ': true, '\t': true, '\n': true, '\r': true}

// fromJSON reads an input's data, which must be valid JSON.
func (t tensor) fromJSON(data string) (c train.Column, err error) {
	// Whole numbers and booleans have no value that stands for a missing one, but their text has.
	if !t.isFloat() && t.kind != train.Text && strings.Contains(data, "null") {
		return t.withNulls(data)
	}
	var (
		texts  []string
		ints   []int64
		uints  []uint64
		floats []float64
		bools  []bool
	)
	switch t.kind {
	case train.Text:
		texts, err = parseAll(t, data, parseText)
	case train.Int:
		ints, err = parseAll(t, data, t.parseInt)
	case train.Uint:
		uints, err = parseAll(t, data, t.parseUint)
	case train.Bool:
		bools, err = parseAll(t, data, strconv.ParseBool)
	default:
		floats, err = parseAll(t, data, t.parseFloat)
	}
	if err != nil {
		return c, err
	}
	c = t.column()
	c.Text, c.Ints, c.Uints, c.Floats, c.Bools = texts, ints, uints, floats, bools
	return c, nil
}

func (t tensor) isFloat() bool { return t.kind == train.Float32 || t.kind == train.Float64 }

func (t tensor) withNulls(data string) (train.Column, error) {
	texts, err := parseAll(t, data, func(text string) (_ string, err error) {
		switch {
		case text == "null" && t.width > 1 && t.kind != train.Bool:
			// An empty text would be dropped from its list, and the numbers after it would move up.
			return "NaN", nil
		case text == "null":
			return "", nil
		case t.kind == train.Int:
			_, err = t.parseInt(text)
		case t.kind == train.Uint:
			_, err = t.parseUint(text)
		default:
			_, err = strconv.ParseBool(text)
		}
		return text, err
	})
	if err != nil {
		return train.Column{}, err
	}
	c := t.column()
	c.Kind, c.Text = train.Text, texts
	return c, nil
}

func parseAll[T any](t tensor, data string, parse func(string) (T, error)) ([]T, error) {
	// A value and its comma take two bytes at least.
	values := make([]T, 0, min(t.count(), len(data)/2+1))
	in := scalars{data}
	for text := in.next(); text != ""; text = in.next() {
		if len(values) == t.count() {
			return nil, t.invalid("its shape calls for %d values, and its data has more", t.count())
		}
		value, err := parse(text)
		if err != nil {
			return nil, t.badValue(len(values), unquote(text))
		}
		values = append(values, value)
	}
	return values, t.checkCount(len(values))
}

func (t tensor) parseInt(text string) (int64, error)   { return strconv.ParseInt(text, 10, 8*t.size) }
func (t tensor) parseUint(text string) (uint64, error) { return strconv.ParseUint(text, 10, 8*t.size) }

func (t tensor) parseFloat(text string) (float64, error) {
	if text == "null" {
		return math.NaN(), nil
	}
	x, err := strconv.ParseFloat(text, 8*max(t.size, 4))
	if errors.Is(err, strconv.ErrRange) {
		// The model says what an infinity means, as it does for one in binary form.
		return x, nil
	}
	return x, err
}

// parseText takes a number or a boolean as it is written, and null as a missing cell.
func parseText(text string) (string, error) {
	switch text[0] {
	case '{':
		return "", errors.ErrUnsupported
	case 'n':
		return "", nil
	}
	return unquote(text), nil
}

// unquote returns the content of a valid JSON string, and any other value as it is.
func unquote(text string) string {
	if !strings.HasPrefix(text, `"`) {
		return text
	}
	if strings.IndexByte(text, '\\') < 0 {
		return text[1 : len(text)-1]
	}
	// The only error left is half of a surrogate pair, which becomes a replacement character.
	content, _ := jsontext.AppendUnquote(nil, text)
	return string(content)
}

// appendJSONValue appends value number i of a column.
func appendJSONValue(out []byte, c *train.Column, i int) []byte {
	switch c.Kind {
	case train.Text:
		return appendQuoted(out, c.Text[i])
	case train.Int:
		return strconv.AppendInt(out, c.Ints[i], 10)
	case train.Uint:
		return strconv.AppendUint(out, c.Uints[i], 10)
	case train.Bool:
		return strconv.AppendBool(out, c.Bools[i])
	}
	x := c.Floats[i]
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return append(out, "null"...)
	}
	if c.Kind == train.Float32 {
		return strconv.AppendFloat(out, x, 'g', -1, 32)
	}
	return strconv.AppendFloat(out, x, 'g', -1, 64)
}

func appendQuoted(out []byte, text string) []byte {
	// The only error is for bytes that are not UTF-8, which become replacement characters.
	out, _ = jsontext.AppendQuote(out, text)
	return out
}
