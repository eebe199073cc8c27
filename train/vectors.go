package train

import (
	"context"
	"errors"
	"io"
	"strconv"

	"github.com/parquet-go/parquet-go"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/catalog"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/internal/output"
)

// Vectors has a vector for each of some values of a column.
type Vectors struct {
	// Column is the column's name in the training data.
	Column string
	// Values are as they were written.
	Values []string
	// Numbers holds Width numbers for each of the values in turn.
	Width   int
	Numbers []float32
}

// Vectors returns those of all the values that the model keeps of a column, the most frequent first.
//
// If the column is the model's user or item, and the model has no layers that see both, any bias is folded in: the inner product of
// a user's vector and an item's is the score that a [Recommender] gives. Otherwise the vectors are the values' embeddings.
func (p *Predictor) Vectors(ctx context.Context, column string) (*Vectors, error) {
	enc := p.description.Encoding
	field, err := enc.ValueField(column)
	if err != nil {
		return nil, setting.Invalid("--vectors: %v", err)
	}
	values, err := p.valuesOf(field)
	if err != nil {
		return nil, err
	}
	fill := func(rows *feature.Rows, lo, hi int) { values.Rows(rows, enc, field, lo, hi) }
	var vectors catalog.Vectors
	switch user, item := p.description.Network.Parties(enc); {
	case !paired(enc, user, item) || field != user.Field && field != item.Field || !p.factorises():
		vectors, err = p.embeddings(values)
	case field == user.Field && len(user.Columns) > 1 && values.Features == nil:
		return nil, setting.Invalid("a user's vector also depends on other columns, which the model does not keep. "+
			"Name a FILE of users with those columns. Or keep them from each user's last training row. %s", howToKeep(enc, field))
	default:
		if _, _, err := p.parties(); err != nil {
			return nil, setting.Invalid("the model's vectors would not rank as its scores do: %v", err)
		}
		vectors, err = p.factors(ctx, values.Len(), field == item.Field, fill)
	}
	if err != nil {
		return nil, err
	}
	texts := make([]string, values.Len())
	for i := range texts {
		texts[i] = values.Text(i)
	}
	return &Vectors{columnOf(enc, field), texts, vectors.Width, vectors.Numbers}, nil
}

// paired reports whether a model has a user and an item. In retrieval the user's side needs no id.
func paired(enc *feature.Encoding, user, item model.Party) bool {
	return enc.Task == feature.Retrieval || user.Field >= 0 && item.Field >= 0
}

// embeddings returns the values' rows in the table of embeddings.
func (p *Predictor) embeddings(values *catalog.Values) (catalog.Vectors, error) {
	m, err := model.New(p.description.Network, p.description.Encoding)
	if err != nil {
		return catalog.Vectors{}, badModel(err)
	}
	table := m.Embedding()
	if table < 0 && p.module != nil {
		return catalog.Vectors{}, setting.Invalid("--vectors: the module has several tables or none, and only its code knows which one " +
			"serves a column: read the rows in Python, with muster.torch.load")
	}
	if table < 0 {
		return catalog.Vectors{}, setting.Invalid("--vectors: a model of the type %s has no table called embedding",
			p.description.Network.Type)
	}
	p.open.RLock()
	defer p.open.RUnlock()
	if p.file == nil {
		return catalog.Vectors{}, errors.New("the model is closed")
	}
	width := m.Parameters[table].Size()
	numbers := make([]float32, values.Len()*width)
	p.tables[table].Lookup(numbers, values.Keys, width)
	return catalog.Vectors{Width: width, Numbers: numbers}, nil
}

// UserVectors returns the vectors that [Recommender.WriteCSV] would rank by for the users of the input, which may be new ones.
func (r *Recommender) UserVectors(ctx context.Context, in Input) (*Vectors, error) {
	if !r.p.factorises() {
		return nil, setting.Invalid("the model's layers see the user and the item together, so a user has no vector that ranks the items")
	}
	users, err := r.readUsers(ctx, in)
	if err != nil {
		return nil, err
	}
	vectors, err := r.userVectors(ctx, users.queries)
	if err != nil {
		return nil, err
	}
	return &Vectors{r.userColumn(), users.texts, r.vectors.Width, vectors.Numbers}, nil
}

// WriteCSV writes a header and then a row for each value: the value, and its numbers in the columns v0, v1 and so on.
func (v *Vectors) WriteCSV(w io.Writer) error {
	header := []string{v.Column}
	for i := range v.Width {
		header = append(header, "v"+strconv.Itoa(i))
	}
	out := newCSV(w, header...)
	for i, value := range v.Values {
		out.line = appendText(out.line, value)
		if err := out.end(v.Numbers[i*v.Width:][:v.Width]...); err != nil {
			return err
		}
	}
	return out.Flush()
}

// WriteParquet writes a Parquet file with two columns: the values as text, and "vector", which is a list of floats.
func (v *Vectors) WriteParquet(w io.Writer) error {
	columns := []output.Column{{Name: v.Column, Type: output.Text}, {Name: "vector", Type: parquet.FloatType, List: true}}
	out, err := output.NewParquet(w, columns)
	if err != nil {
		return setting.Invalid("%v", err)
	}
	vector := make([]parquet.Value, v.Width)
	for i, value := range v.Values {
		for k := range vector {
			vector[k] = parquet.FloatValue(v.Numbers[i*v.Width+k])
		}
		out.AddText(value)
		out.AddList(vector)
		if err := out.EndRow(); err != nil {
			return err
		}
	}
	return out.Close()
}
