package saved

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/versions"
	"github.com/muster/muster/train/internal/catalog"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/nn"
)

// ErrNoModel says that a folder has neither a finished model nor a version.
var ErrNoModel = errors.New("holds no model")

// Version describes one published state of a model.
//
// A reader that has version u moves to v by [Model.Changes] if v.Follows(u), and otherwise opens v whole. If it cannot get past
// version n, it can open any later one whose Since is n or more.
type Version = versions.Manifest

// Change is what a version does to one parameter. A dense variable has only Values, which are all of it, or nil if it stays as it was.
type Change struct {
	// Evicted keys have no row any more, and may have had none. No key occurs twice in a change.
	Evicted []uint64
	Weights
}

// Attachment is a file that says what a version's weights mean.
type Attachment struct {
	Name    string
	Content []byte
}

// Attachments returns the files that the versions of a model share. The description comes first. Any files in d.Values must
// be new, or have been read.
func (d Description) Attachments() ([]Attachment, error) {
	d.setVersion(oneFileVersion)
	d.Shards, d.WeightsSHA256 = nil, ""
	network, err := model.New(d.Network, d.Encoding)
	if err != nil {
		return nil, err
	}
	d.Parameters = nil
	if d.Encoding.Task == feature.Retrieval {
		d.Catalog = catalog.TableVersion
	}
	for _, p := range d.published(network.Parameters) {
		d.Parameters = append(d.Parameters, Parameter{Name: p.Name, Shape: p.Shape, Table: p.Table})
	}
	var text bytes.Buffer
	if err := d.encode(&text); err != nil {
		return nil, err
	}
	files := []Attachment{{"model-" + idOf(text.Bytes())[:32] + ".json", text.Bytes()}}
	for _, values := range d.Values {
		files = append(files, Attachment{values.File, values.content})
	}
	return files, nil
}

// published returns what a version has weights for: the network's parameters, and then any catalog.
func (d Description) published(parameters []*nn.Parameter) []*nn.Parameter {
	if d.Catalog == 0 {
		return parameters
	}
	return append(slices.Clip(parameters), nn.NewTable("catalog", catalog.TableOf(d.Encoding).Width(), 0))
}

// ItemsAfter takes the catalog's change, if the model has one, off the end of a version's. It returns the items that it makes of
// the earlier ones, and the changes of the network's parameters.
func (d Description) ItemsAfter(earlier *catalog.Values, changes []Change) (*catalog.Values, []Change, error) {
	if d.Catalog == 0 {
		return nil, changes, nil
	}
	last := changes[len(changes)-1]
	items, err := catalog.TableOf(d.Encoding).Apply(earlier, last.Evicted, last.Keys, last.Values)
	return items, changes[:len(changes)-1], err
}

// Versions returns the numbers of the versions in a job's folder, in rising order. It reads none of them.
func Versions(ctx context.Context, dir string) ([]int64, error) {
	return versions.List(ctx, storage.Open(dir))
}

// ReadVersion reads a version's manifest. One that has not been committed gives fs.ErrNotExist.
func ReadVersion(ctx context.Context, dir string, number int64) (*Version, error) {
	return versions.Read(ctx, storage.Open(dir), number)
}

// OpenVersion is [Open] for a version, whose chain it reads and checks.
func OpenVersion(ctx context.Context, dir string, v *Version) (*Model, error) {
	m, err := openVersion(ctx, dir, v)
	if err != nil {
		return nil, unlessEnded(ctx, storage.BlameMachine(fmt.Errorf("version %d in %s: %w", v.Number, dir, err)))
	}
	return m, nil
}

// OpenNumbered is [OpenVersion] by number. For 0 it is [Open].
func OpenNumbered(ctx context.Context, dir string, number int64) (*Model, error) {
	if number == 0 {
		return Open(ctx, dir)
	}
	if err := storage.Check(dir); err != nil {
		return nil, fmt.Errorf("the model's folder: %w", err)
	}
	v, err := ReadVersion(ctx, dir, number)
	if err == nil {
		return OpenVersion(ctx, dir, v)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, unlessEnded(ctx, storage.BlameMachine(fmt.Errorf("version %d in %s: %w", number, dir, err)))
	}
	numbers, err := Versions(ctx, dir)
	switch {
	case err != nil:
		return nil, unlessEnded(ctx, storage.BlameMachine(err))
	case len(numbers) == 0:
		return openFinished(ctx, dir, number)
	}
	return nil, fmt.Errorf("%s has no version %d: it has those from %d to %d, and publish.keep says how long they stay",
		dir, number, numbers[0], numbers[len(numbers)-1])
}

// openFinished opens a finished job's model as version 1, which is what muster serve calls it.
func openFinished(ctx context.Context, dir string, number int64) (*Model, error) {
	if number != 1 {
		return nil, fmt.Errorf("%s has no version %d: only a job that follows a stream publishes versions", dir, number)
	}
	return Open(ctx, dir)
}

// Changes reads and checks what a version that does not begin a chain does to each parameter of the version before it.
// All the versions of a chain have one description. The change of a catalog comes last, for [Description.ItemsAfter].
func (m *Model) Changes(ctx context.Context, dir string, v *Version) ([]Change, error) {
	changes, err := m.changes(ctx, storage.Open(dir), v)
	if err != nil {
		return nil, unlessEnded(ctx, fmt.Errorf("version %d in %s: %w", v.Number, dir, err))
	}
	return changes, nil
}

func (m *Model) changes(ctx context.Context, store storage.Store, v *Version) ([]Change, error) {
	if v.Number == v.Chain {
		return nil, errors.New("it begins a chain, and so has no changes")
	}
	store, err := versions.Prefetch(ctx, store, v.Changes)
	if err != nil {
		return nil, err
	}
	variables := m.variables()
	changes, filled := roomFor(v.Changes, variables), make([]int, len(variables))
	blocks := 0
	add := func(b versions.Block) error {
		compute.Yield(blocks)
		blocks++
		c := &changes[b.Variable]
		if variables[b.Variable].Table {
			c.Evicted, c.Keys, c.Values = append(c.Evicted, b.Evicted...), append(c.Keys, b.Keys...), append(c.Values, b.Values...)
			return nil
		}
		if c.Values == nil {
			c.Values = make([]float32, variables[b.Variable].Size)
		}
		filled[b.Variable] += copy(c.Values[b.First:], b.Values)
		return nil
	}
	for _, file := range v.Changes {
		if err := file.Blocks(ctx, store, variables, add); err != nil {
			return nil, err
		}
	}
	for i, p := range m.parameters {
		if !p.Table && filled[i] != len(changes[i].Values) {
			return nil, fmt.Errorf("%w: it lacks a part of %s", versions.ErrDamaged, p.Name)
		}
	}
	return changes, nil
}

// roomFor returns empty changes with room for the files' rows. Growing them would leave garbage, whose collection holds up requests.
func roomFor(files []versions.File, variables []versions.Variable) []Change {
	changes := make([]Change, len(variables))
	for i, variable := range variables {
		var rows int64
		for _, file := range files {
			rows += min(file.RowsOf(i), file.Bytes/int64(keyBytes+floatBytes*variable.Size))
		}
		if rows > 0 {
			changes[i].Keys, changes[i].Values = make([]uint64, 0, rows), make([]float32, 0, rows*int64(variable.Size))
		}
	}
	return changes
}

func (m *Model) variables() []versions.Variable {
	var variables []versions.Variable
	for _, p := range m.published(m.parameters) {
		variables = append(variables, versions.Variable{Table: p.Table, Size: p.Size()})
	}
	return variables
}
