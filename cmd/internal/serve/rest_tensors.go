package serve

import (
	"net/http"
	"strconv"

	"github.com/muster/muster/train"
)

// jsonLengthHeader says where the JSON of a body ends, if binary tensors follow it.
const jsonLengthHeader = "Inference-Header-Content-Length"

// tensorRequest is a request of the Open Inference Protocol over REST.
type tensorRequest struct {
	inference
	tensors tensors
	// binary is the part of the body after the JSON that no input has taken yet.
	binary []byte
	// allBinary asks for outputs in binary form, except where outputBinary says otherwise.
	allBinary    bool
	outputBinary map[string]bool
}

func (s *Server) postTensors(w http.ResponseWriter, r *http.Request, body *body) error {
	request := &tensorRequest{tensors: tensors{server: s}}
	request.name, request.version = r.PathValue("name"), r.PathValue("version")
	state, err := s.find(request.name, request.version)
	if err != nil {
		return err
	}
	request.columns = make([]train.Column, 0, len(state.Inputs))
	if err := request.decode(body.bytes(), r.Header.Get(jsonLengthHeader)); err != nil {
		return err
	}
	scores, err := s.infer(r.Context(), &request.inference, &body.held)
	if err != nil {
		return err
	}
	buffer := takeBuffer()
	defer returnBuffer(buffer)
	text, binary := request.encodeReply(buffer.AvailableBuffer(), scores)
	buffer.Write(text)
	if binary == nil {
		s.send(w, http.StatusOK, jsonType, buffer.Bytes())
		return nil
	}
	buffer.Write(binary)
	w.Header().Set(jsonLengthHeader, strconv.Itoa(len(text)))
	s.send(w, http.StatusOK, binaryType, buffer.Bytes())
	return nil
}

func (q *tensorRequest) decode(body []byte, jsonLength string) error {
	if jsonLength != "" {
		length, err := strconv.Atoi(jsonLength)
		if err != nil || length < 1 || length > len(body) {
			return invalid("%s is %.40q, and the body has %d bytes", jsonLengthHeader, jsonLength, len(body))
		}
		body, q.binary = body[:length], body[length:]
	}
	err := readDocument(body, func(d *document) error {
		if err := d.object("the body", func(key string) error { return q.decodeMember(d, key) }); err != nil {
			return err
		}
		if !d.ended() {
			return invalid("text follows the body's JSON; binary tensors need the header %s", jsonLengthHeader)
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case len(q.columns) == 0:
		return invalid("the request has no inputs; plain JSON rows go to /predict")
	case len(q.binary) > 0:
		return invalid("the body has %d bytes more than its inputs' binary_data_size add up to", len(q.binary))
	}
	return q.takeExclusions()
}

func (q *tensorRequest) decodeMember(d *document, key string) (err error) {
	switch key {
	case "id":
		q.id, err = d.scalar("id")
		return err
	case "inputs":
		return d.array("inputs", func() error { return q.decodeInput(d) })
	case "outputs":
		return d.array("outputs", func() error { return q.decodeOutput(d) })
	case "parameters":
		return d.object("parameters", func(key string) error { return q.decodeParameter(d, key) })
	}
	return d.skip()
}

func (q *tensorRequest) decodeParameter(d *document, key string) error {
	if key != topParameter && key != "binary_data_output" {
		return d.skip()
	}
	text, err := d.scalar(key)
	if err != nil {
		return err
	}
	if key == topParameter {
		return q.setTop(text)
	}
	q.allBinary = text == "true"
	return nil
}

func (q *tensorRequest) decodeInput(d *document) error {
	var name, typeName, shape, data, binarySize string
	err := d.object("an input", func(key string) (err error) {
		switch key {
		case "name":
			name, err = d.scalar("an input's name")
		case "datatype":
			typeName, err = d.scalar("an input's datatype")
		case "shape":
			shape, err = d.value()
		case "data":
			data, err = d.value()
		case "parameters":
			binarySize, err = oneParameter(d, "binary_data_size")
		default:
			err = d.skip()
		}
		return err
	})
	if err != nil {
		return err
	}
	lengths, ok := parseShape(make([]int64, 0, maxDimensions+1), shape)
	if !ok {
		return tensor{name: name}.invalid("it needs a shape, as an array of whole numbers")
	}
	t, err := q.tensors.declare(name, typeName, lengths)
	if err != nil {
		return err
	}
	column, err := q.columnOf(t, data, binarySize)
	q.columns = append(q.columns, column)
	return err
}

func (q *tensorRequest) columnOf(t tensor, data, binarySize string) (train.Column, error) {
	hasData := data != "" && data != "null"
	if hasData == (binarySize != "") {
		return train.Column{}, t.invalid("it needs either data or the parameter binary_data_size")
	}
	if hasData {
		return t.fromJSON(data)
	}
	size, err := strconv.Atoi(binarySize)
	if err != nil || size < 0 || size > len(q.binary) {
		return train.Column{}, t.invalid("its binary_data_size is %.40s, and the body has %d bytes left", binarySize, len(q.binary))
	}
	own := q.binary[:size]
	q.binary = q.binary[size:]
	return t.fromBinary(own)
}

// parseShape appends lengths until there is no more room for them.
func parseShape(lengths []int64, text string) (_ []int64, ok bool) {
	in := scalars{text}
	for item := in.next(); item != "" && len(lengths) < cap(lengths); item = in.next() {
		length, err := strconv.ParseInt(item, 10, 64)
		if err != nil {
			return nil, false
		}
		lengths = append(lengths, length)
	}
	return lengths, text != ""
}

// oneParameter reads a tensor's parameters, and returns the text of one, or "".
func oneParameter(d *document, name string) (text string, _ error) {
	err := d.object("parameters", func(key string) (err error) {
		if key != name {
			return d.skip()
		}
		text, err = d.scalar(name)
		return err
	})
	return text, err
}

func (q *tensorRequest) decodeOutput(d *document) error {
	if len(q.outputs) == maxTensors {
		return errTooManyTensors
	}
	var name, binary string
	err := d.object("an output", func(key string) (err error) {
		switch key {
		case "name":
			name, err = d.scalar("an output's name")
		case "parameters":
			binary, err = oneParameter(d, "binary_data")
		default:
			err = d.skip()
		}
		return err
	})
	q.outputs = append(q.outputs, name)
	if binary != "" {
		if q.outputBinary == nil {
			q.outputBinary = map[string]bool{}
		}
		q.outputBinary[name] = binary == "true"
	}
	return err
}

// encodeReply appends the reply's JSON to text. The binary part is nil if no output is in that form.
func (q *tensorRequest) encodeReply(text []byte, scores train.Scores) (_, binary []byte) {
	text = appendQuoted(append(text, `{"model_name":`...), q.name)
	text = strconv.AppendInt(append(text, `,"model_version":"`...), scores.Version, 10)
	text = appendQuoted(append(text, `","id":`...), q.id)
	text = append(text, `,"outputs":[`...)
	for i := range scores.Columns {
		c := &scores.Columns[i]
		text = appendQuoted(append(appendComma(text, i), `{"name":`...), c.Name)
		text = appendQuoted(append(text, `,"datatype":`...), datatypeOfKind[c.Kind])
		text = strconv.AppendInt(append(text, `,"shape":[`...), int64(values(c)), 10)
		asBinary, stated := q.outputBinary[c.Name]
		if asBinary || !stated && q.allBinary {
			if binary == nil {
				binary = make([]byte, 0, 8*values(c))
			}
			before := len(binary)
			binary = appendBinary(binary, c)
			text = strconv.AppendInt(append(text, `],"parameters":{"binary_data_size":`...), int64(len(binary)-before), 10)
			text = append(text, "}}"...)
			continue
		}
		text = append(text, `],"data":[`...)
		for at := range values(c) {
			text = appendJSONValue(appendComma(text, at), c, at)
		}
		text = append(text, "]}"...)
	}
	return append(text, "]}"...), binary
}

// appendComma appends what goes before item i of an array or an object.
func appendComma(text []byte, i int) []byte {
	if i > 0 {
		return append(text, ',')
	}
	return text
}
