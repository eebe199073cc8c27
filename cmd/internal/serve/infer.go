package serve

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/train"
)

const (
	// topParameter asks for a retrieval model's top items, and excludeInput then names the items to leave out.
	topParameter, excludeInput = "top", "exclude"
	// defaultTop is that of muster recommend.
	defaultTop = 20
	// topColumns counts the user, the rank, the item and the score.
	topColumns = 4
)

// inference is a request for scores, whatever form it came in.
type inference struct {
	name, version, id string
	columns           []train.Column
	// top is 0 unless the request asks for top items.
	top     int
	exclude []string
	// outputs are the columns to reply with. If there are none, it gets them all.
	outputs []string
}

// infer checks a request's limits, and has one version score it. It adds to the request's slots if the reply will be large.
func (s *Server) infer(ctx context.Context, in *inference, held *held) (train.Scores, error) {
	state, err := s.find(in.name, in.version)
	if err != nil {
		return train.Scores{}, err
	}
	rows := 0
	for i := range in.columns {
		rows = max(rows, cells(&in.columns[i]))
	}
	if err := s.checkRows(rows); err != nil {
		return train.Scores{}, err
	}
	if err := s.admitReply(rows, max(len(state.Outputs), topColumns*in.top), held); err != nil {
		return train.Scores{}, err
	}
	// A client of REST has no deadline, and the top items of many rows can take hours.
	ctx, cancel := context.WithTimeout(ctx, scoringTimeout)
	defer cancel()
	var scores train.Scores
	switch {
	case in.top == 0:
		scores, err = s.model.Score(ctx, in.columns)
	case state.Ranks:
		scores, err = s.model.Recommend(ctx, in.columns, in.top, in.exclude)
	default:
		err = invalid("only a retrieval model has top items, and this one scores rows")
	}
	if err != nil {
		return scores, err
	}
	// The model may have moved on since the first check.
	if err := checkVersion(in.version, scores.Version); err != nil {
		return scores, err
	}
	s.metrics.rows.Add(float64(rows))
	s.metrics.ids.Add(float64(scores.Keys))
	s.metrics.unseen.Add(float64(scores.Unseen))
	scores.Columns, err = pick(scores.Columns, in.outputs)
	return scores, err
}

// admitReply checks the size of a reply that has so many values for each row.
func (s *Server) admitReply(rows, width int, held *held) error {
	switch {
	case rows*width > maxValues:
		return tooLarge("the reply to %d rows would have more values than the limit of %d", rows, maxValues)
	case rows*width > largeReply:
		return held.take(s.large)
	}
	return nil
}

func (s *Server) checkRows(rows int) error {
	if rows > s.config.MaxRows {
		return tooLarge("the request has more rows than the limit of %d; see --max-rows", s.config.MaxRows)
	}
	return nil
}

// setTop takes the text of the parameter that asks for top items.
func (in *inference) setTop(text string) error {
	top, err := strconv.Atoi(text)
	if err != nil || top < 1 || top > maxValues {
		return invalid("%s is %.40q, and must be a whole number from 1 to %d", topParameter, text, maxValues)
	}
	in.top = top
	return nil
}

// takeExclusions removes the input that names the items to leave out, if the request asks for top items.
func (in *inference) takeExclusions() error {
	i := slices.IndexFunc(in.columns, func(c train.Column) bool { return c.Name == excludeInput })
	if in.top == 0 || i < 0 {
		return nil
	}
	c := in.columns[i]
	switch {
	case len(c.Ends) > 1:
		return invalid("input %s is one list for all rows, so its shape must be [k] or [1,k]", excludeInput)
	case c.Kind == train.Text:
		in.exclude = c.Text
	case c.Kind == train.Int || c.Kind == train.Uint:
		for at := range values(&c) {
			in.exclude = append(in.exclude, string(appendJSONValue(nil, &c, at)))
		}
	default:
		return invalid("input %s must be BYTES or whole numbers", excludeInput)
	}
	in.columns = slices.Delete(in.columns, i, i+1)
	return nil
}

// pick returns the columns that are named, in the order of the names.
func pick(columns []train.Column, names []string) ([]train.Column, error) {
	if len(names) == 0 {
		return columns, nil
	}
	places := make(map[string]int, len(columns))
	for i, c := range columns {
		places[c.Name] = i
	}
	picked := make([]train.Column, 0, len(columns))
	for _, name := range names {
		i, ok := places[name]
		if !ok {
			return nil, invalid("there is no output %.80q, or it is asked for twice; the outputs are %.400s", name, listNames(columns))
		}
		delete(places, name)
		picked = append(picked, columns[i])
	}
	return picked, nil
}

func listNames(columns []train.Column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return strings.Join(names, ", ")
}

// values counts a column's values, of which a list has any number.
func values(c *train.Column) int {
	return len(c.Text) + len(c.Ints) + len(c.Uints) + len(c.Floats) + len(c.Bools)
}

func cells(c *train.Column) int {
	if c.Ends != nil {
		return len(c.Ends)
	}
	return values(c)
}
