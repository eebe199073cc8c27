package serve

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/muster/muster/internal/codec/pyjson"
)

// document walks the JSON of a request. It hands out values as parts of one string, so that none is copied.
type document struct {
	decoder jsontext.Decoder
	in      bytes.Buffer
	text    string
}

// A decoder keeps its stacks from one request to the next.
var documents = sync.Pool{New: func() any { return new(document) }}

// readDocument calls read with a document of the text, and explains any error in its syntax.
func readDocument(text []byte, read func(*document) error) error {
	if pyjson.MayDiffer(text) {
		text = pyjson.AppendStandard(nil, text)
	}
	d := documents.Get().(*document)
	d.in, d.text = *bytes.NewBuffer(text), string(text)
	d.decoder.Reset(&d.in, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	err := read(d)
	d.in, d.text = bytes.Buffer{}, ""
	d.decoder.Reset(&d.in)
	documents.Put(d)

	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return invalid("the body ends before its JSON is complete")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		at := min(int(syntax.ByteOffset), len(text))
		return invalid("the body is not valid JSON at byte %d, before %.20q", at, text[at:])
	}
	return err
}

// value returns the next value as it is written.
func (d *document) value() (string, error) {
	raw, err := d.decoder.ReadValue()
	end := int(d.decoder.InputOffset())
	return d.text[end-len(raw) : end], err
}

// scalar returns the content of a string, the text of a number or a boolean, or "" for null.
func (d *document) scalar(what string) (string, error) {
	text, err := d.value()
	switch {
	case err != nil || text == "null":
		return "", err
	case text[0] == '{' || text[0] == '[':
		return "", invalid("%s must be a single value, and is %.40s", what, text)
	}
	return unquote(text), nil
}

// object calls member for each key, which must read that key's value. A null has no keys.
func (d *document) object(what string, member func(key string) error) error {
	return d.nested(what+" must be a JSON object", '{', '}', func() error {
		key, err := d.value()
		if err != nil {
			return err
		}
		return member(unquote(key))
	})
}

// array calls item for each item, which must read it. A null has no items.
func (d *document) array(what string, item func() error) error {
	return d.nested(what+" must be a JSON array", '[', ']', item)
}

func (d *document) nested(complaint string, opening, closing jsontext.Kind, each func() error) error {
	token, err := d.decoder.ReadToken()
	if err != nil || token.Kind() == 'n' {
		return err
	}
	if token.Kind() != opening {
		return invalid("%s", complaint)
	}
	for d.decoder.PeekKind() != closing {
		if err := each(); err != nil {
			return err
		}
	}
	_, err = d.decoder.ReadToken()
	return err
}

func (d *document) skip() error { return d.decoder.SkipValue() }

// ended reports whether only space is left.
func (d *document) ended() bool {
	for _, b := range []byte(d.text[d.decoder.InputOffset():]) {
		if b != ' ' && b != '\t' && b != '\n' && b != '\r' {
			return false
		}
	}
	return true
}
