package serve

import (
	"bytes"
	"context"
	"strconv"

	"github.com/muster/muster/cmd/internal/serve/oip"
	"github.com/muster/muster/train"
)

// ModelInfer replies in the form of the request: with raw contents, or with typed ones.
func (s service) ModelInfer(ctx context.Context, request *oip.InferRequest) (*oip.InferReply, error) {
	in, err := s.inferenceOf(request)
	if err != nil {
		return nil, err
	}
	scores, err := s.infer(ctx, in, s.held)
	if err != nil {
		return nil, err
	}
	reply := &oip.InferReply{ModelName: in.name, ModelVersion: strconv.FormatInt(scores.Version, 10), Id: in.id}
	for i := range scores.Columns {
		c := &scores.Columns[i]
		output := &oip.Tensor{Name: c.Name, Datatype: datatypeOfKind[c.Kind], Shape: []int64{int64(values(c))}}
		if len(request.GetRawInputContents()) > 0 {
			reply.RawOutputContents = append(reply.RawOutputContents, appendBinary(make([]byte, 0, 8*values(c)), c))
		} else {
			output.Contents = contentsOf(c)
		}
		reply.Outputs = append(reply.Outputs, output)
	}
	return reply, nil
}

func (s *Server) inferenceOf(request *oip.InferRequest) (*inference, error) {
	inputs, raw := request.GetInputs(), request.GetRawInputContents()
	if len(inputs) == 0 {
		return nil, invalid("the request has no inputs")
	}
	if len(raw) > 0 && len(raw) != len(inputs) {
		return nil, invalid("the request has %d inputs, and raw_input_contents for %d", len(inputs), len(raw))
	}
	in := &inference{
		name: request.GetModelName(), version: request.GetModelVersion(), id: request.GetId(), columns: make([]train.Column, len(inputs)),
	}
	declared := tensors{server: s}
	for i, input := range inputs {
		t, err := declared.declare(input.GetName(), input.GetDatatype(), input.GetShape())
		if err != nil {
			return nil, err
		}
		if len(raw) > 0 {
			in.columns[i], err = t.fromBinary(raw[i])
		} else {
			in.columns[i], err = t.fromContents(input.GetContents())
		}
		if err != nil {
			return nil, err
		}
	}
	for _, output := range request.GetOutputs() {
		in.outputs = append(in.outputs, output.GetName())
	}
	if top, asked := request.GetParameters()[topParameter]; asked {
		if err := in.setTop(parameterText(top)); err != nil {
			return nil, err
		}
	}
	return in, in.takeExclusions()
}

func parameterText(p *oip.Parameter) string {
	switch value := p.GetValue().(type) {
	case *oip.Parameter_IntValue:
		return strconv.FormatInt(value.IntValue, 10)
	case *oip.Parameter_UintValue:
		return strconv.FormatUint(value.UintValue, 10)
	case *oip.Parameter_DoubleValue:
		return strconv.FormatFloat(value.DoubleValue, 'f', -1, 64)
	}
	return p.GetStringValue()
}

// fromContents reads the field that the protocol gives to the input's datatype.
func (t tensor) fromContents(contents *oip.Contents) (train.Column, error) {
	found := train.Column{Name: t.name, Kind: t.kind}
	switch wide := t.size == 8; {
	case t.kind == train.Text:
		found.Text = stringsOf(contents.GetTexts())
	case t.kind == train.Bool:
		found.Bools = contents.GetBools()
	case t.kind == train.Int && wide:
		found.Ints = contents.GetInt64S()
	case t.kind == train.Int:
		found.Ints = convert[int64](contents.GetInt32S())
	case t.kind == train.Uint && wide:
		found.Uints = contents.GetUint64S()
	case t.kind == train.Uint:
		found.Uints = convert[uint64](contents.GetUint32S())
	case wide:
		found.Floats = contents.GetFloat64S()
	default:
		found.Floats = convert[float64](contents.GetFloat32S())
	}
	if err := t.checkCount(values(&found)); err != nil {
		return train.Column{}, err
	}
	found.Ends = t.column().Ends
	return found, nil
}

type number interface {
	int32 | int64 | uint32 | uint64 | float32 | float64
}

func convert[To, From number](values []From) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = To(value)
	}
	return converted
}

// stringsOf returns strings that share one allocation.
func stringsOf(texts [][]byte) []string {
	all := string(bytes.Join(texts, nil))
	cells := make([]string, len(texts))
	for i, text := range texts {
		cells[i], all = all[:len(text)], all[len(text):]
	}
	return cells
}

func contentsOf(c *train.Column) *oip.Contents {
	contents := &oip.Contents{Bools: c.Bools, Int64S: c.Ints, Uint64S: c.Uints}
	for _, text := range c.Text {
		contents.Texts = append(contents.Texts, []byte(text))
	}
	if c.Kind == train.Float32 {
		contents.Float32S = convert[float32](c.Floats)
	} else {
		contents.Float64S = c.Floats
	}
	return contents
}
