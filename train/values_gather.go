package train

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/train/internal/catalog"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/saved"
	"github.com/muster/muster/worker"
)

// valuesPageBytes is about the most that one closure returns, and maxValuesBytes the limit of a column. Only tests change them.
var valuesPageBytes, maxValuesBytes = 8 << 20, catalog.MaxBytes

// valuesArgs asks for a page of the values that one split of the training data has in some columns.
type valuesArgs struct {
	Data                  partRef
	Columns               []keptColumn
	Split, Page           int
	PageBytes, LimitBytes int
}

// key names the split's pages in the workers' caches.
func (a valuesArgs) key() string {
	key := fmt.Sprintf("values/%s/%d", a.Data.id(), a.Split)
	for _, column := range a.Columns {
		key += fmt.Sprint("/", column.Field, column.Described)
	}
	return key
}

// valuesPage has an entry for each column that was asked for.
type valuesPage struct {
	Values   [][]catalog.Value
	TooLarge []bool
	// More says that the split has further pages.
	More bool
}

var gatherValuesPage = closure.Register("train/values", func(ctx context.Context, a valuesArgs) (valuesPage, error) {
	pages, err := worker.Cached(ctx, a.key(), func() (valuesPages, error) { return a.read(ctx) })
	if err != nil {
		return valuesPage{}, err
	}
	return pages[a.Page], nil
})

// valuesPages is all the pages of a split.
type valuesPages []valuesPage

// Bytes makes a single page too large for any cache, as nobody asks for it again.
func (p valuesPages) Bytes() (total int) {
	// A value takes about this much more in memory than in a file.
	const overhead = 80
	if len(p) == 1 {
		return math.MaxInt / 2
	}
	for _, page := range p {
		for _, values := range page.Values {
			for i := range values {
				total += values[i].Bytes() + overhead
			}
		}
	}
	return total
}

func (a valuesArgs) read(ctx context.Context) (valuesPages, error) {
	r, err := readers.Get(ctx, a.Data.Info)
	if err != nil {
		return nil, err
	}
	collectors, tooLarge := make([]catalog.Collector, len(a.Columns)), make([]bool, len(a.Columns))
	sides, features := make([]feature.Side, len(a.Columns)), make([]feature.Example, len(a.Columns))
	for i, column := range a.Columns {
		sides[i] = r.encoding.Side(column.Described)
	}
	err = r.EachRow(ctx, a.Split, func(row dataset.Row) bool {
		for i, column := range a.Columns {
			if tooLarge[i] {
				continue
			}
			if column.Described != nil {
				sides[i].Take(&features[i], row.Encoded, 0)
			}
			row.Encoder.EachValue(row.Record, column.Field, func(key uint64, text []byte) {
				collectors[i].Observe(a.Split, key, text, features[i])
			})
			if collectors[i].Bytes() > a.LimitBytes {
				collectors[i], tooLarge[i] = catalog.Collector{}, true
			}
		}
		return slices.Contains(tooLarge, false)
	})
	return paginate(collectors, tooLarge, a.PageBytes), explain(err)
}

// paginate cuts what was found into pages, each of which ends with the value that brings it to the given size.
func paginate(collectors []catalog.Collector, tooLarge []bool, pageBytes int) valuesPages {
	blank := func() valuesPage {
		return valuesPage{Values: make([][]catalog.Value, len(collectors)), TooLarge: tooLarge}
	}
	pages, filled := valuesPages{blank()}, 0
	for i := range collectors {
		for _, value := range collectors[i].Found() {
			if filled >= pageBytes {
				pages[len(pages)-1].More = true
				pages, filled = append(pages, blank()), 0
			}
			page := &pages[len(pages)-1]
			page.Values[i] = append(page.Values[i], value)
			filled += value.Bytes()
		}
	}
	return pages
}

// gatherValues has the workers read the columns' values, and adds those of the earlier model.
func (d *prepared) gatherValues(ctx context.Context, c *coordinator.Coordinator, columns []keptColumn) (state valuesState, err error) {
	g := &valuesGathering{prepared: d, columns: columns, collectors: make([]*catalog.Collector, len(columns))}
	for i := range columns {
		g.collectors[i] = &catalog.Collector{}
		if err := g.inherit(ctx, i); err != nil {
			return state, err
		}
	}
	// The part that is trained on may be only the rows before some time.
	if g.all.Info, err = broadcastInfo(c, d.Train.Found, d.groupedEncoding()); err != nil {
		return state, err
	}
	splits := make([]int, len(d.Train.Found.Splits))
	for i := range splits {
		splits[i] = i
	}
	for page := 0; len(splits) > 0 && len(columns) > 0; page++ {
		if splits, err = g.gatherPage(ctx, c, splits, page); err != nil {
			return state, err
		}
	}
	for i, column := range columns {
		if g.collectors[i] == nil {
			state.TooLarge = append(state.TooLarge, column.Field)
			continue
		}
		file, err := saved.NewValuesFile(d.Encoding, column.Field, g.collectors[i].Values(column.Described != nil))
		if err != nil {
			return state, err
		}
		state.Files = append(state.Files, file)
	}
	return state, nil
}

// valuesGathering is the coordinator's side of gatherValues.
type valuesGathering struct {
	*prepared
	// all is every row of the training files.
	all     partRef
	columns []keptColumn
	// collectors has one for each column, which is nil once that has passed the limit.
	collectors []*catalog.Collector
}

// inherit starts column i with the values that the earlier model kept of it.
func (g *valuesGathering) inherit(ctx context.Context, i int) error {
	column := g.columns[i]
	if g.Origin == nil || g.Origin.Encoding == nil {
		return nil
	}
	name := g.Encoding.Fields[column.Field].Name
	field := slices.IndexFunc(g.Origin.Encoding.Fields, func(f feature.Field) bool { return f.Name == name })
	earlier, err := g.Origin.valuesOf(ctx, field)
	if err != nil || earlier == nil {
		return err
	}
	carry := g.Encoding.Carry(g.Origin.Encoding, column.Described)
	var row feature.Rows
	g.collectors[i].Inherit(earlier, func(value int) feature.Example {
		if column.Described == nil {
			return feature.Example{}
		}
		earlier.Rows(&row, g.Origin.Encoding, field, value, value+1)
		return carry(&row, 0)
	})
	return nil
}

// valuesOf returns the values that the earlier model kept of one of its fields, or nil.
func (o *origin) valuesOf(ctx context.Context, field int) (*catalog.Values, error) {
	if o.Version != 0 && o.Encoding.Task == feature.Retrieval && field == o.Encoding.ItemField() {
		m, _, err := openOrigin(ctx, o.Dir, o.Version)
		if err != nil {
			return nil, err
		}
		defer m.Close()
		return m.Items, nil
	}
	i := slices.IndexFunc(o.Values, func(file saved.ValuesFile) bool { return file.Field == field })
	if i < 0 {
		return nil, nil
	}
	file := o.Values[i]
	if err := file.ReadBeside(ctx, o.Dir); err != nil {
		return nil, badOrigin(err)
	}
	values, err := file.Decode(o.Encoding)
	if err != nil {
		return nil, badOrigin(err)
	}
	return values, nil
}

// gatherPage merges one page of each of the splits, and returns the splits that have more.
func (g *valuesGathering) gatherPage(ctx context.Context, c *coordinator.Coordinator, splits []int, number int) (more []int, err error) {
	pass := coordinator.Pass{Name: "train/values", Epoch: number, Pieces: len(splits)}
	args := func(i int) valuesArgs {
		return valuesArgs{g.all, g.columns, splits[i], number, valuesPageBytes, maxValuesBytes}
	}
	pass.Locality = func(i int) string { return args(i).key() }
	err = coordinator.Gather(ctx, c, pass, gatherValuesPage, args, func(i int, page valuesPage) error {
		if page.More {
			more = append(more, splits[i])
		}
		return g.merge(page)
	})
	return more, err
}

func (g *valuesGathering) merge(page valuesPage) error {
	for i, collector := range g.collectors {
		if collector == nil {
			continue
		}
		for _, value := range page.Values[i] {
			collector.Merge(value)
		}
		if !page.TooLarge[i] && collector.Bytes() <= maxValuesBytes {
			continue
		}
		if g.columns[i].Needed {
			return g.refuseValues(g.columns[i].Field)
		}
		g.collectors[i] = nil
	}
	return nil
}
