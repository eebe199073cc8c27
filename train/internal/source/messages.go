package source

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/muster/muster/internal/compute"
)

// A message is one row that comes by itself and not in a file, as a record of a Kafka topic does.
// Its format is JSONL if it is a JSON object, and TFRecord if it is a tf.Example.

// MessageFormat returns the format of a message, or says what else it is. It refuses a message that lacks the stated format, if any.
func MessageFormat(message []byte, stated Format) (Format, error) {
	text := jsonOf(message)
	switch {
	case len(message) > MaxRecord:
		return "", errTooLong
	case len(text) == 0:
		return "", errors.New("the record is empty")
	// A tf.Example of 125 bytes begins with a line end and a brace, so it is ruled out first.
	case stated != JSONL && isExample(message):
		return TFRecord, nil
	case stated != TFRecord && text[0] == '{' && !utf8.Valid(text):
		return "", errors.New("the record is not valid UTF-8")
	case stated != TFRecord && text[0] == '{':
		return JSONL, nil
	}
	return "", refuseMessage(message, stated)
}

func isExample(message []byte) bool {
	return eachFeature(message, func(_, _ []byte) bool { return true })
}

// jsonOf returns a message without a byte-order mark and the space around it.
func jsonOf(message []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(message, []byte(utf8Mark)))
}

func refuseMessage(message []byte, stated Format) error {
	// A schema registry's serializers write a zero and then the schema's number in four bytes.
	const registryHead = 5
	const advice = "; write each event as a plain JSON object or a tf.Example"
	switch {
	case len(message) > registryHead && message[0] == 0:
		return errors.New("the record begins with a schema registry's header, as Avro and Protobuf records do" + advice)
	case holdsAt(message, 0, "Obj\x01"), holdsAt(message, 0, "\xc3\x01"):
		return errors.New("the record is Avro" + advice)
	case stated == JSONL:
		return errors.New("the record is not a JSON object, which data.format asks for")
	case message[0] == '\n' && isSequenceExample(message):
		return errSequenceExample
	case stated == TFRecord:
		return errors.New("the record is not a tf.Example, which data.format asks for")
	case isTFRecord(message):
		return errors.New("the record is framed as in a TFRecord file; write the tf.Example alone")
	case jsonOf(message)[0] == '[' && isText(message):
		return errors.New("the record is a JSON array" + advice)
	case isText(message):
		return errors.New("the record is text, but not a JSON object" + advice)
	}
	return errors.New("the record is binary, perhaps Avro or Protobuf, but not a tf.Example" + advice)
}

// AppendMessage adds a message to the bytes of a file of its format. It refuses JSON that is not valid.
func AppendMessage(file, message []byte, format Format) ([]byte, error) {
	if format == TFRecord {
		for _, part := range [][]byte{binary.LittleEndian.AppendUint64(nil, uint64(len(message))), message} {
			file = binary.LittleEndian.AppendUint32(append(file, part...), compute.TFRecordChecksum(part))
		}
		return file, nil
	}
	text := jsonOf(message)
	var walker jsonWalker
	if err := walker.walk(text, func(jsonValue) error { return nil }); err != nil {
		return file, ofMessage(err)
	}
	// In valid JSON a line end can stand only between tokens.
	for _, b := range text {
		if b != '\n' && b != '\r' {
			file = append(file, b)
		}
	}
	return append(file, '\n'), nil
}

// ofMessage rewords what the reader of JSON Lines says of a line.
func ofMessage(err error) error {
	before, after, found := strings.Cut(err.Error(), "the line")
	if !found {
		return err
	}
	return errors.New(before + "the record" + after)
}

// MessageParser turns messages of one format into records.
type MessageParser struct {
	// Layout is the one that a file of the messages would have.
	Layout  *Layout
	json    *jsonRows
	example exampleDecoder
}

// NewMessageParser reads some messages for their columns. It fails only if they have too many.
func NewMessageParser(messages [][]byte, format Format, stated Dialect) (*MessageParser, error) {
	mark := cmp.Or(stated.Decimal, stated.OtherMark, Point)
	p := &MessageParser{Layout: &Layout{Format: format, Decimal: mark, Dates: stated.Dates, DottedDates: stated.Dates}}
	if format == TFRecord {
		features := exampleFeatures{}
		for _, message := range messages {
			if !eachFeature(message, features.note) {
				return nil, errTooWide
			}
		}
		features.describe(p.Layout, stated.Untyped)
		return p, nil
	}
	var walker jsonWalker
	keys := jsonKeys{index: map[string]int{}}
	for i, message := range messages {
		keys.noteDates = i < sniffRows
		if err := keys.noteLine(&walker, jsonOf(message)); errors.Is(err, errTooWide) {
			return nil, err
		}
	}
	keys.describe(p.Layout, stated.Expected)
	p.json = newJSONRows(p.Layout)
	return p, nil
}

// Parse makes a record of one of the messages, or says what is wrong with it.
func (p *MessageParser) Parse(r *Record, message []byte) error {
	r.reset()
	if p.Layout.Format == TFRecord {
		if !p.example.decode(r, message, p.Layout) {
			return errors.New("the record is not a tf.Example")
		}
		return nil
	}
	if err := p.json.decode(r, jsonOf(message)); err != nil {
		return ofMessage(err)
	}
	return nil
}
