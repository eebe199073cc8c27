package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/muster/muster/internal/codec/pyjson"
)

// Limits on a line of JSON: how deep its objects and arrays nest, and how long a column's name is with those of the objects around it.
const (
	maxJSONDepth = 64
	maxJSONName  = 1024
)

var (
	errJSONDepth = fmt.Errorf("objects and arrays nest deeper than the limit of %d", maxJSONDepth)
	errJSONName  = fmt.Errorf("a key, with those of the objects around it, is longer than the limit of %d bytes", maxJSONName)
)

// jsonOptions leave repeated keys to the reader, and let half of a surrogate pair pass, as text that was cut short often ends in one.
var jsonOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// jsonValue is a value within a line that is neither an object nor an array with items.
type jsonValue struct {
	// column is the keys that lead to the value, with points between them.
	column []byte
	// kind is that of the value's first token. It is '[' for an empty array.
	kind jsontext.Kind
	// text is a string's content, or else the token as it is written, so that a number loses no digit.
	text []byte
	// item says that the value lies within an array.
	item bool
}

// jsonWalker visits the values in lines of JSON.
type jsonWalker struct {
	decoder    jsontext.Decoder
	in         bytes.Buffer
	column     []byte
	text, line []byte
	visit      func(jsonValue) error
}

// walk visits the values of the object that a line holds. It returns the first error of a visit, or what is wrong with the line.
func (w *jsonWalker) walk(line []byte, visit func(jsonValue) error) error {
	if pyjson.MayDiffer(line) {
		w.line = pyjson.AppendStandard(w.line[:0], line)
		line = w.line
	}
	w.in, w.column, w.visit = *bytes.NewBuffer(line), w.column[:0], visit
	w.decoder.Reset(&w.in, jsonOptions...)
	if line[0] != '{' {
		return errors.New("the line is not a JSON object")
	}
	err := w.object(false)
	if err == nil && w.decoder.InputOffset() < int64(len(line)) {
		return errors.New("text follows the line's JSON object")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && !errors.Is(err, io.ErrUnexpectedEOF) {
		at := min(syntax.ByteOffset, int64(len(line)))
		return errors.New("the line is not valid JSON at " + Quote(line[at:]))
	} else if ok {
		return errors.New("the line ends within its JSON object")
	}
	return err
}

func (w *jsonWalker) value(item bool) error {
	kind := w.decoder.PeekKind()
	switch {
	case (kind == '{' || kind == '[') && w.decoder.StackDepth() >= maxJSONDepth:
		return errJSONDepth
	case kind == '{':
		return w.object(item)
	case kind == '[':
		return w.array()
	}
	text, err := w.decoder.ReadValue()
	if err != nil {
		return err
	}
	if kind == '"' {
		w.text = appendJSONString(w.text[:0], text)
		text = w.text
	}
	return w.visit(jsonValue{column: w.column, kind: kind, text: text, item: item})
}

func (w *jsonWalker) object(item bool) error {
	if _, err := w.decoder.ReadToken(); err != nil {
		return err
	}
	outer := len(w.column)
	for w.decoder.PeekKind() != '}' {
		key, err := w.decoder.ReadValue()
		if err != nil {
			return err
		}
		w.column = w.column[:outer]
		if outer > 0 {
			w.column = append(w.column, '.')
		}
		start := len(w.column)
		w.column = cleanTail(appendJSONString(w.column, key), start)
		if len(w.column) == 0 {
			w.column = append(w.column, "unnamed"...)
		} else if len(w.column) > maxJSONName {
			return errJSONName
		}
		if err := w.value(item); err != nil {
			return err
		}
	}
	w.column = w.column[:outer]
	_, err := w.decoder.ReadToken()
	return err
}

func (w *jsonWalker) array() error {
	_, err := w.decoder.ReadToken()
	if err == nil && w.decoder.PeekKind() == ']' {
		err = w.visit(jsonValue{column: w.column, kind: '[', item: true})
	}
	for err == nil && w.decoder.PeekKind() != ']' {
		err = w.value(true)
	}
	if err != nil {
		return err
	}
	_, err = w.decoder.ReadToken()
	return err
}

// appendJSONString appends the content of a string that the decoder has accepted.
func appendJSONString(dst, quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return append(dst, quoted[1:len(quoted)-1]...)
	}
	// The only error left is half of a surrogate pair, which becomes a replacement character.
	dst, _ = jsontext.AppendUnquote(dst, quoted)
	return dst
}
