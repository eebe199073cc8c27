package train

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/parquet-go/parquet-go"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/catalog"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/output"
)

// Recommendation is an item for a user.
type Recommendation struct {
	// Item is as the training data first wrote it.
	Item string
	// Score is a logit, or a regression's estimate. It lacks what columns of context add to every item alike.
	Score float32
}

// Recommend returns the top items for each row, the best first. Of two with one score, the more frequent in training comes first.
//
// Rows are as for [Predictor.Predict], but need only the user's columns. Exclude is nil, or has the items to leave out for each row.
func (r *Recommender) Recommend(
	ctx context.Context, columns []string, rows [][]string, top int, exclude [][]string,
) ([][]Recommendation, error) {
	if err := checkTop(top); err != nil {
		return nil, err
	}
	if exclude != nil && len(exclude) != len(rows) {
		return nil, setting.Invalid("there are %d rows, and items to exclude for %d", len(rows), len(exclude))
	}
	narrow := r.enc.Narrow(r.user.Columns, true)
	encoded, err := dataset.Encode(narrow, columns, rows)
	if err != nil {
		return nil, explain(err)
	}
	queries := appendQueries(nil, encoded, r.enc.Carry(narrow, r.user.Columns))
	for i, items := range exclude {
		if queries[i].Excluded, err = r.placesOf(items); err != nil {
			return nil, err
		}
	}
	lists := make([][]Recommendation, len(rows))
	err = r.rank(ctx, queries, top, func(query int, picks []catalog.Pick) error {
		for _, pick := range picks {
			lists[query] = append(lists[query], Recommendation{r.items.Text(int(pick.Item)), pick.Score})
		}
		return nil
	})
	return lists, err
}

// appendQueries adds a query for each row, whose features carry gives.
func appendQueries(queries []catalog.Query, rows *feature.Rows, carry func(*feature.Rows, int) feature.Example) []catalog.Query {
	for i := range rows.Len() {
		queries = append(queries, catalog.Query{Features: carry(rows, i)})
	}
	return queries
}

func checkTop(top int) error {
	if top < 1 {
		return setting.Invalid("--top: must be at least 1, not %d", top)
	}
	return nil
}

// placesOf returns the ascending places of those of the items that the model has.
func (r *Recommender) placesOf(items []string) (places []int32, err error) {
	narrow := r.enc.Narrow([]int{r.enc.Fields[r.item.Field].Column}, true)
	encoded, err := dataset.Encode(narrow, nil, slices.Collect(slices.Chunk(items, 1)))
	if err != nil {
		return nil, explain(err)
	}
	field := r.fieldIn(narrow, r.item.Field)
	for i := range encoded.Len() {
		if place, known := r.items.Find(encoded.Key(i, field)); known {
			places = append(places, int32(place))
		}
	}
	slices.Sort(places)
	return places, nil
}

// fieldIn returns the number that one of the model's fields has in a narrower encoding, or -1 if either lacks it.
func (r *Recommender) fieldIn(narrow *feature.Encoding, field int) int {
	if field < 0 {
		return -1
	}
	return slices.IndexFunc(narrow.Fields, func(f feature.Field) bool { return f.Name == r.enc.Fields[field].Name })
}

// WriteCSV writes a header and then the top items of each user in the input, with the columns of the user, "rank", the item and "score".
// The input needs only the user's columns. The files of in.Exclude have pairs of a user and an item, which are left out.
//
// Users come once each, in the order of their first rows, which also give their features.
// If the model has no column of users, every row is a user, and the column "row" has its number from 1.
func (r *Recommender) WriteCSV(ctx context.Context, w io.Writer, in Input, top int) error {
	users, err := r.readQueries(ctx, in, top)
	if err != nil {
		return err
	}
	out := newCSV(w, r.userColumn(), "rank", columnOf(r.enc, r.item.Field), "score")
	if err := r.rank(ctx, users.queries, top, func(query int, picks []catalog.Pick) error {
		user := appendText(nil, users.texts[query])
		for i, pick := range picks {
			out.line = strconv.AppendInt(append(out.line, user...), int64(i+1), 10)
			out.line = appendText(append(out.line, ','), r.items.Text(int(pick.Item)))
			if err := out.end(pick.Score); err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return err
	}
	return out.Flush()
}

// WriteParquet is [Recommender.WriteCSV] for Parquet. The user and the item are strings.
func (r *Recommender) WriteParquet(ctx context.Context, w io.Writer, in Input, top int) error {
	users, err := r.readQueries(ctx, in, top)
	if err != nil {
		return err
	}
	out, err := output.NewParquet(w, []output.Column{
		{Name: r.userColumn(), Type: output.Text},
		{Name: "rank", Type: parquet.Int64Type},
		{Name: columnOf(r.enc, r.item.Field), Type: output.Text},
		{Name: "score", Type: parquet.FloatType},
	})
	if err != nil {
		return setting.Invalid("%v", err)
	}
	if err := r.rank(ctx, users.queries, top, func(query int, picks []catalog.Pick) error {
		for i, pick := range picks {
			out.AddText(users.texts[query])
			out.Add(parquet.Int64Value(int64(i + 1)))
			out.AddText(r.items.Text(int(pick.Item)))
			out.Add(parquet.FloatValue(pick.Score))
			if err := out.EndRow(); err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return err
	}
	return out.Close()
}

// readQueries returns the users of the input, each with the items to leave out.
func (r *Recommender) readQueries(ctx context.Context, in Input, top int) (*userList, error) {
	if err := checkTop(top); err != nil {
		return nil, err
	}
	users, err := r.readUsers(ctx, in)
	if err != nil {
		return nil, err
	}
	exclusions := catalog.Exclusions{}
	for _, key := range users.keys {
		exclusions[key] = nil
	}
	notes, err := r.readExclusions(ctx, in, exclusions)
	if err != nil {
		return nil, err
	}
	for _, line := range notes {
		in.note("%s", line)
	}
	for i, key := range users.keys {
		users.queries[i].Excluded = exclusions[key]
	}
	return users, nil
}

// csvWriter writes lines that end with numbers.
type csvWriter struct {
	*bufio.Writer
	// line has the cells so far, each with its comma.
	line []byte
}

// newCSV begins with a header. Nothing reaches w before many lines, or Flush.
func newCSV(w io.Writer, header ...string) *csvWriter {
	out := &csvWriter{Writer: bufio.NewWriterSize(w, 1<<16)}
	for _, name := range header {
		out.line = appendText(out.line, name)
	}
	// A bufio.Writer gives its first error again at every later call.
	_ = out.end()
	return out
}

// end adds each number as the shortest decimal that gives it back, and writes the line.
func (c *csvWriter) end(numbers ...float32) error {
	for _, x := range numbers {
		c.line = append(strconv.AppendFloat(c.line, float64(x), 'g', -1, 32), ',')
	}
	c.line[len(c.line)-1] = '\n'
	_, err := c.Write(c.line)
	c.line = c.line[:0]
	return err
}

func (in Input) note(format string, args ...any) {
	if in.Note != nil {
		in.Note(fmt.Sprintf(format, args...))
	}
}
