package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/nn"
)

// Definition is all that is particular to a type of model: its options, its defaults and its network.
type Definition struct {
	Name string
	// Custom says that the network is a program's own.
	Custom bool
	// Embeds and Layered say that model.dim and model.hidden have an effect. DimIsForKeys says that the first has none without fields.
	Embeds, Layered, DimIsForKeys bool
	// Unweighted says that the network has no linear weights.
	Unweighted bool
	// Retrieves says that the type is for retrieval, and for no other task.
	Retrieves bool
	// PairsIDs says that its two paired fields are a user and an item, even if the job states neither.
	PairsIDs bool
	// DefaultFor reports whether this is the type for data whose job names none. It is true of one type for any data, and may be nil.
	DefaultFor func(*feature.Encoding) bool
	// Sizes returns the defaults of model.dim and model.hidden. If it is nil they are [usualSizes].
	Sizes func(*feature.Encoding) (dim int, hidden []int)
	// Arrange sets the parts of a spec that hold the numbers of fields, or says why the data does not suit the type. It may be nil.
	Arrange func(*Spec, *feature.Encoding) error
	// Describe returns a few words on what Arrange chose. It may be nil.
	Describe func(Spec, *feature.Encoding) string
	// StoppingRate, unless it is 0, is the share of the learning rate to use when training may take as many epochs as it needs.
	StoppingRate float64
	// Build is called for each goroutine that runs the network.
	Build func(Spec, *feature.Encoding, nn.Shape) (nn.Network, error)
}

var registry = struct {
	sync.RWMutex
	types map[string]Definition
}{types: map[string]Definition{}}

// Register adds a type. It panics if the name is empty or taken.
func Register(d Definition) {
	registry.Lock()
	defer registry.Unlock()
	if _, taken := registry.types[d.Name]; taken || d.Name == "" {
		panic(fmt.Sprintf("train: the model name %q is empty or taken", d.Name))
	}
	registry.types[d.Name] = d
}

// Types returns the names of all types.
func Types() []string {
	registry.RLock()
	defer registry.RUnlock()
	return slices.Sorted(maps.Keys(registry.types))
}

// Lookup returns a type's definition.
func Lookup(name string) (Definition, error) {
	if IsModule(name) {
		return Definition{Name: name, Unweighted: true}, nil
	}
	registry.RLock()
	defer registry.RUnlock()
	d, found := registry.types[name]
	if !found {
		return d, fmt.Errorf("this program has not registered the model type %q", name)
	}
	return d, nil
}

// DefaultType returns the type for data whose job names none.
func DefaultType(enc *feature.Encoding) string {
	registry.RLock()
	defer registry.RUnlock()
	for _, d := range registry.types {
		if d.DefaultFor != nil && d.DefaultFor(enc) {
			return d.Name
		}
	}
	return ""
}

// Complete fills in what a job left open of its spec, and drops the sizes that the type has no use for.
func (s Spec) Complete(enc *feature.Encoding) (Spec, error) {
	s.Type = cmp.Or(s.Type, DefaultType(enc))
	d, err := Lookup(s.Type)
	if err != nil {
		return s, err
	}
	sizes := d.Sizes
	if sizes == nil {
		sizes = usualSizes
	}
	dim, hidden := sizes(enc)
	s.Dim = cmp.Or(s.Dim, dim)
	if len(s.Hidden) == 0 {
		s.Hidden = hidden
	}
	if !d.Embeds {
		s.Dim = 0
	}
	if !d.Layered {
		s.Hidden = nil
	}
	s.OrderedLists = hasLists(enc) && s.Evidence.Rows > 0
	if d.Arrange != nil {
		err = d.Arrange(&s, enc)
	}
	return s, err
}

// Describe returns text such as "deepfm, embeddings of 8, hidden layers [64 32]".
func (s Spec) Describe(enc *feature.Encoding) string {
	text := s.Type
	if s.Module != nil {
		return text + s.Module.describe()
	}
	if s.Dim > 0 && len(enc.Fields) > 0 {
		text += fmt.Sprintf(", embeddings of %d", s.Dim)
	}
	if d, err := Lookup(s.Type); err == nil && d.Describe != nil {
		text += d.Describe(s, enc)
	}
	if len(s.Hidden) > 0 {
		text += fmt.Sprintf(", hidden layers %v", s.Hidden)
	}
	return text
}
