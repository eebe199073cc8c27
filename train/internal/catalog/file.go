package catalog

import (
	"bytes"
	"errors"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/storage/tensors"
	"github.com/muster/muster/train/internal/feature"
)

// Version is the format version of a file of values. docs/model-format.md describes it.
const Version = 1

var errMismatch = errors.New("its tensors do not fit each other or the model's encoding")

// tensor is a vector of the file.
type tensor struct {
	name string
	kind tensors.Type
	// data returns the vector's memory, and resize makes that of the given length.
	data   func() []byte
	length int
	resize func(length int)
}

func vector[T compute.Word](name string, kind tensors.Type, s *[]T) tensor {
	return tensor{name, kind, func() []byte { return compute.Bytes(*s) }, len(*s), func(n int) { *s = make([]T, n) }}
}

// tensors lists the file's vectors, those with the widest elements first.
func (v *Values) tensors() []tensor {
	all := []tensor{vector("keys", tensors.U64, &v.Keys), vector("counts", tensors.U64, &v.Counts)}
	if f := v.Features; f != nil {
		all = append(all,
			vector("features/keys", tensors.U64, &f.Keys), vector("features/values", tensors.F32, &f.Values),
			vector("features/dense", tensors.F32, &f.Dense), vector("features/starts", tensors.U32, &f.Offsets))
	}
	all = append(all, vector("text/starts", tensors.U32, &v.starts))
	if f := v.Features; f != nil {
		all = append(all, vector("features/fields", tensors.U16, &f.Fields))
	}
	return append(all, tensor{"text", tensors.U8, func() []byte { return v.text }, len(v.text), func(n int) { v.text = make([]byte, n) }})
}

// Encode returns the values as a safetensors file.
func (v *Values) Encode() ([]byte, error) {
	var infos []tensors.Info
	var data [][]byte
	for _, t := range v.tensors() {
		infos = append(infos, tensors.Info{Name: t.name, Type: t.kind, Shape: []int{t.length}})
		data = append(data, t.data())
	}
	file, err := tensors.NewShard(infos, data...)
	if err != nil {
		return nil, err
	}
	content := bytes.NewBuffer(make([]byte, 0, file.Bytes))
	_, err = file.WriteTo(content)
	return content.Bytes(), err
}

// Decode undoes [Values.Encode].
func Decode(content []byte) (*Values, error) {
	header, err := tensors.ReadHeader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return nil, err
	}
	v := &Values{}
	if header.Has("features/keys") {
		v.Features = &feature.Rows{}
	}
	for _, t := range v.tensors() {
		at, length, err := header.Vector(t.name, t.kind)
		if err != nil {
			return nil, err
		}
		t.resize(length)
		copy(t.data(), at.In(content))
	}
	if len(v.Counts) != v.Len() || !divides(v.starts, v.Len(), len(v.text)) {
		return nil, errMismatch
	}
	if f := v.Features; f != nil {
		if len(f.Values) != len(f.Keys) || len(f.Fields) != len(f.Keys) || !divides(f.Offsets, v.Len(), len(f.Keys)) {
			return nil, errMismatch
		}
	}
	return v, nil
}

// divides reports whether starts cut a length into so many parts.
func divides(starts []uint32, parts, length int) bool {
	return len(starts) == parts+1 && starts[0] == 0 && int(starts[parts]) == length && slices.IsSorted(starts)
}

// Check makes sure that the features, which came from a file, are rows of the encoding.
func (v *Values) Check(enc *feature.Encoding) error {
	f := v.Features
	if f == nil {
		return nil
	}
	unknown := func(field uint16) bool { return int(field) >= len(enc.Fields) }
	if len(f.Dense) != v.Len()*enc.DenseWidth() || slices.ContainsFunc(f.Fields, unknown) {
		return errMismatch
	}
	return nil
}
