package dataset

import (
	"errors"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// EncodeMessages encodes labelled rows that come one to a message, each a JSON object or a tf.Example. They give the rows that a file of
// them would give. For each message, causes says why it gave no row, or is empty.
func EncodeMessages(opts Options, enc *feature.Encoding, messages [][]byte) (rows *feature.Rows, causes []string) {
	rows, causes = enc.NewRows(len(messages)), make([]string, len(messages))
	dialect := opts.dialect(enc)
	formats := make([]source.Format, len(messages))
	groups := map[source.Format][][]byte{}
	for i, message := range messages {
		format, err := source.MessageFormat(message, dialect.Format)
		if err != nil {
			causes[i] = err.Error()
			continue
		}
		formats[i], groups[format] = format, append(groups[format], message)
	}
	encoders := map[source.Format]*messageEncoder{}
	for format, group := range groups {
		parser, err := source.NewMessageParser(group, format, dialect)
		if err != nil {
			continue
		}
		if encoder, err := feature.NewEncoder(enc, source.File{Layout: parser.Layout}, true); err == nil {
			encoders[format] = &messageEncoder{parser, encoder}
		}
	}
	var record source.Record
	for i, message := range messages {
		if causes[i] != "" {
			continue
		}
		if encoder := encoders[formats[i]]; encoder != nil {
			causes[i] = encoder.append(rows, &record, message)
		} else {
			// The messages do not fit the encoding as a whole, for which one of them may be to blame.
			causes[i] = encodeAlone(rows, enc, message, formats[i], dialect)
		}
	}
	return rows, causes
}

type messageEncoder struct {
	parser  *source.MessageParser
	encoder *feature.Encoder
}

func (e *messageEncoder) append(rows *feature.Rows, record *source.Record, message []byte) (cause string) {
	if err := e.parser.Parse(record, message); err != nil {
		return err.Error()
	}
	return e.encoder.Append(rows, record)
}

// encodeAlone encodes a message by a layout of its own. As in a large file, it may lack any feature.
func encodeAlone(rows *feature.Rows, enc *feature.Encoding, message []byte, format source.Format, dialect source.Dialect) (cause string) {
	parser, err := source.NewMessageParser([][]byte{message}, format, dialect)
	if err != nil {
		return err.Error()
	}
	var record source.Record
	if err := parser.Parse(&record, message); err != nil {
		return err.Error()
	}
	parser.Layout.Partial = true
	encoder, err := feature.NewEncoder(enc, source.File{Layout: parser.Layout}, true)
	if unfit, ok := errors.AsType[*DataError](err); ok {
		return unfit.Err.Error()
	} else if err != nil {
		return err.Error()
	}
	return encoder.Append(rows, &record)
}
