package model

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/nn"
)

var builtIn = []string{"linear", "fm", "mf", "mlp", "deepfm"}

// Source says where a parameter's weights lie in an earlier model.
type Source struct {
	// Parameter is its place among the earlier model's.
	Parameter int
	// Dropped lists the rows of a dense matrix that belonged to retired columns, and Width is their length.
	Dropped []int
	Width   int
}

// Take returns the earlier weights without the dropped rows.
func (s Source) Take(values []float32) []float32 {
	if len(s.Dropped) == 0 {
		return values
	}
	var kept []float32
	next := 0
	for _, row := range s.Dropped {
		kept = append(kept, values[next:row*s.Width]...)
		next = (row + 1) * s.Width
	}
	return append(kept, values[next:]...)
}

// Retire returns the spec for an encoding that has retired some of the earlier one's columns, and the source of each of its
// parameters. With those weights it scores as the earlier model would if those columns had no keys and their numbers were 0.
func (s Spec) Retire(earlier, enc *feature.Encoding) (Spec, []Source, error) {
	old, err := New(s, earlier)
	if err != nil {
		return s, nil, err
	}
	pairs, err := s.remainingPairs(earlier, enc)
	if err != nil {
		return s, nil, err
	}
	s.PairFields = pairs
	m, err := New(s, enc)
	if err != nil {
		return s, nil, err
	}
	dropped := s.retiredInputs(earlier, enc)
	sources := make([]Source, len(m.Parameters))
	for i, p := range m.Parameters {
		from := slices.IndexFunc(old.Parameters, func(q *nn.Parameter) bool { return q.Name == p.Name })
		sources[i] = Source{Parameter: from, Dropped: dropped[p.Name], Width: p.Shape[len(p.Shape)-1]}
		unchanged := from == i && len(m.Parameters) == len(old.Parameters) && slices.Equal(p.Shape, old.Parameters[i].Shape)
		if !unchanged && !slices.Contains(builtIn, s.Type) {
			return s, nil, fmt.Errorf(
				"the parameters of the model type %s depend on its columns in a way that only its own code knows", s.Type)
		}
	}
	return s, sources, nil
}

// remainingPairs returns the paired fields that remain, by their numbers in the new encoding.
func (s Spec) remainingPairs(earlier, enc *feature.Encoding) (pairs []int, err error) {
	number := 0
	for i, f := range earlier.Fields {
		if !enc.Keeps(f) {
			continue
		}
		if slices.Contains(s.PairFields, i) {
			pairs = append(pairs, number)
		}
		number++
	}
	if s.Type == "mf" && len(pairs) < len(s.PairFields) {
		return nil, errors.New("mf cannot do without either of the two columns that it pairs")
	}
	return pairs, nil
}

// retiredInputs lists, by the name of each matrix that has a row for each input, the rows of retired columns.
func (s Spec) retiredInputs(earlier, enc *feature.Encoding) map[string][]int {
	if !slices.Contains(builtIn, s.Type) {
		return nil
	}
	var numeric, deep []int
	for i, f := range earlier.Fields {
		for k := 0; k < s.Dim && !enc.Keeps(f); k++ {
			deep = append(deep, i*s.Dim+k)
		}
	}
	for i, column := range earlier.DenseColumns() {
		if enc.Columns[column].Role != feature.RoleFeature {
			numeric = append(numeric, i)
			deep = append(deep, len(earlier.Fields)*s.Dim+i)
		}
	}
	return map[string][]int{"numeric": numeric, "deep.0.weight": deep}
}
