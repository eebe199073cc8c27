package train

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/train/internal/catalog"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/internal/saved"
	"github.com/muster/muster/worker"
)

// valuesFolder is where a job keeps the values that it has gathered, so that a restart needs neither another pass over the data nor
// the model of train.init_from.
const valuesFolder = "values"

// keptColumn is a column whose values a model keeps.
type keptColumn struct {
	Field int
	// Described has the columns whose features are kept with each value, or is nil.
	Described []int
	// Needed says that the job fails if the values are too many. Otherwise it goes on without them.
	Needed bool
}

// keptValues is what a job has gathered of its columns' values. It is complete before any fit begins.
type keptValues struct {
	files []saved.ValuesFile
	// Items is the catalog of a retrieval job, which the workers get from catalogs.
	Items   closure.Blob
	catalog *catalog.Values

	heldOutTrial heldOutTrial
}

// valuesState is what the job's folder has of keptValues. Its field names are stored keys.
type valuesState struct {
	Files []saved.ValuesFile
	// TooLarge has the fields whose values have been found to pass the limit.
	TooLarge []int
}

// items returns the catalog of a retrieval job.
func (k *keptValues) items() *catalog.Values { return k.catalog }

var catalogs = worker.NewResource(func(ctx context.Context, items closure.Blob) (*catalog.Values, error) {
	content, err := worker.Fetch(ctx, items)
	if err != nil {
		return nil, err
	}
	return catalog.Decode(content)
})

// keptColumns returns the columns whose values a model keeps: its user and item, those that the job names, and those that the earlier
// model of a warm start kept.
func (d *prepared) keptColumns(m Model, spec model.Spec) (columns []keptColumn, err error) {
	enc := d.Encoding
	user, item := spec.Parties(enc)
	keep := func(field int, described, needed bool) {
		c := keptColumn{Field: field, Needed: needed}
		for _, party := range []model.Party{user, item} {
			if party.Field == field && (described || len(party.Columns) == 1) && d.needsFeatures(party) {
				c.Described = party.Columns
			}
		}
		columns = mergeKept(columns, c)
	}
	for _, party := range []model.Party{user, item} {
		if party.Field >= 0 && enc.Fields[party.Field].Kind == feature.Categorical {
			// A user's other features may be private, so they are kept only if the job names the user's column.
			isItem := party.Field == item.Field
			keep(party.Field, isItem, isItem && d.retrieves())
		}
	}
	for _, name := range m.KeepValues {
		field, err := enc.ValueField(name)
		if err != nil {
			return nil, setting.Invalid("model.keep_values: %v", err)
		}
		keep(field, true, true)
	}
	for field, file := range d.inheritedValues() {
		keep(field, file.Features, false)
	}
	slices.SortFunc(columns, func(a, b keptColumn) int { return a.Field - b.Field })
	return columns, nil
}

func (d *prepared) retrieves() bool { return d.Encoding.Task == feature.Retrieval }

// needsFeatures reports whether a party is more than its key. Training on retrieval reads the items' features in any case.
func (d *prepared) needsFeatures(party model.Party) bool {
	enc := d.Encoding
	own := enc.Fields[party.Field]
	alsoReads := func(f feature.Field) bool { return f.Column == own.Column && f.Name != own.Name }
	return len(party.Columns) > 1 || slices.ContainsFunc(enc.Fields, alsoReads) || d.retrieves() && party.Field == enc.ItemField()
}

func mergeKept(columns []keptColumn, c keptColumn) []keptColumn {
	i := slices.IndexFunc(columns, func(other keptColumn) bool { return other.Field == c.Field })
	if i < 0 {
		return append(columns, c)
	}
	columns[i].Needed = columns[i].Needed || c.Needed
	if len(c.Described) > len(columns[i].Described) {
		columns[i].Described = c.Described
	}
	return columns
}

// inheritedValues returns the earlier model's files of values, by the fields that they have in this job.
func (d *prepared) inheritedValues() map[int]saved.ValuesFile {
	if d.Origin == nil {
		return nil
	}
	files := map[int]saved.ValuesFile{}
	for _, file := range d.Origin.Values {
		name := d.Origin.Encoding.Fields[file.Field].Name
		if field := slices.IndexFunc(d.Encoding.Fields, func(f feature.Field) bool { return f.Name == name }); field >= 0 {
			files[field] = file
		}
	}
	return files
}

// keepValues finds the values that any of the models keeps. It gathers those that the job's folder lacks.
func (j Job) keepValues(ctx context.Context, c *coordinator.Coordinator, d *prepared, models ...Model) error {
	var wanted []keptColumn
	for _, m := range models {
		spec, err := d.specOf(m)
		if err != nil {
			// Only a trial can get here with such settings, and it then fails alone.
			continue
		}
		columns, err := d.keptColumns(m, spec)
		if err != nil {
			return err
		}
		for _, column := range columns {
			wanted = mergeKept(wanted, column)
		}
	}
	state, err := j.updateValues(ctx, c, d, wanted)
	if err != nil {
		return err
	}
	for _, field := range state.TooLarge {
		j.note("warning: %s, so the model does not keep them, and can neither recommend nor export them", d.tooManyValues(field))
	}
	d.files = state.Files
	if !d.retrieves() || len(wanted) == 0 {
		return nil
	}
	items := d.files[slices.IndexFunc(d.files, func(f saved.ValuesFile) bool { return f.Field == d.Encoding.ItemField() })]
	if d.catalog, err = items.Decode(d.Encoding); err != nil {
		return err
	}
	d.Items, err = c.Broadcast(items.Content())
	return err
}

// updateValues makes the job's folder hold the wanted values and no others, and returns them.
func (j Job) updateValues(ctx context.Context, c *coordinator.Coordinator, d *prepared, wanted []keptColumn) (valuesState, error) {
	kept, dir := coordinator.NewKept[valuesState](c, "train/values"), storage.Join(j.Out, valuesFolder)
	old, _, err := kept.Load()
	if err != nil {
		return old, err
	}
	var state valuesState
	var lacking []keptColumn
	for _, column := range wanted {
		i := slices.IndexFunc(old.Files, column.isIn)
		switch {
		case i >= 0 && old.Files[i].Read(ctx, dir) == nil:
			state.Files = append(state.Files, old.Files[i])
		case slices.Contains(old.TooLarge, column.Field) && !column.Needed:
			state.TooLarge = append(state.TooLarge, column.Field)
		default:
			lacking = append(lacking, column)
		}
	}
	if len(lacking) == 0 && len(state.Files) == len(old.Files) {
		return state, nil
	}
	found, err := d.gatherValues(ctx, c, lacking)
	if err != nil {
		return state, err
	}
	if err := saved.PutValues(ctx, dir, found.Files); err != nil {
		return state, unwritable(dir, err)
	}
	state.Files = append(state.Files, found.Files...)
	state.TooLarge = append(state.TooLarge, found.TooLarge...)
	if err := kept.Store(ctx, state); err != nil {
		return state, err
	}
	saved.PruneValues(ctx, dir, state.Files)
	return state, nil
}

func (c keptColumn) isIn(file saved.ValuesFile) bool {
	return file.Field == c.Field && file.Features == (c.Described != nil)
}

func (d *prepared) tooManyValues(field int) string {
	return fmt.Sprintf("the values of column %q take more than %d MiB", columnOf(d.Encoding, field), (catalog.MaxBytes-1)>>20+1)
}

// refuseValues is the failure of a job that needs more values than a model can keep.
func (d *prepared) refuseValues(field int) error {
	if d.retrieves() && field == d.Encoding.ItemField() {
		return fault.Because(reasonBadData, codes.FailedPrecondition,
			"%s with their features, which is the limit of a catalog: leave out rare items, or ignore some of their columns",
			d.tooManyValues(field))
	}
	return setting.Invalid("model.keep_values: %s, which is the limit", d.tooManyValues(field))
}

func columnOf(enc *feature.Encoding, field int) string {
	return enc.Columns[enc.Fields[field].Column].Name
}

// valuesFiles returns the files of values that belong in a model.
func (d *prepared) valuesFiles(m Model, spec model.Spec) (files []saved.ValuesFile, err error) {
	columns, err := d.keptColumns(m, spec)
	for _, column := range columns {
		if i := slices.IndexFunc(d.files, func(file saved.ValuesFile) bool { return file.Field == column.Field }); i >= 0 {
			files = append(files, d.files[i])
		}
	}
	return files, err
}
