package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/catalog"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/inorder"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/internal/saved"
	"github.com/muster/muster/train/internal/source"
	"github.com/muster/muster/train/internal/torch"
	"github.com/muster/muster/train/nn"
)

// Recommender ranks a model's items for users. It is safe for concurrent use, and lasts until its [Predictor] is closed.
type Recommender struct {
	p          *Predictor
	enc        *feature.Encoding
	user, item model.Party
	// swapped says that the user is the second of a pair that the model chose by itself.
	swapped bool
	items   *catalog.Values
	// vectors is empty if the model has to score each pair by itself.
	vectors catalog.Vectors
}

// Recommender prepares to rank the model's items, or says why it cannot.
//
// The model must have one score, and a user and an item: those of data.user and data.item, or the pair that mf chose. In that
// last case either column may be the user, and user names it. If user is empty, it is the one that is named like a user, or else the first.
// A retrieval model that was trained without data.user needs only its item, and user may name any column on the user's side.
func (p *Predictor) Recommender(ctx context.Context, user string) (*Recommender, error) {
	r, err := p.recommenderWithoutVectors(user)
	if err != nil {
		return nil, err
	}
	return r.withWeightsOf(ctx, p)
}

// recommenderWithoutVectors prepares all that does not depend on the weights.
func (p *Predictor) recommenderWithoutVectors(user string) (_ *Recommender, err error) {
	enc := p.description.Encoding
	r := &Recommender{p: p, enc: enc}
	if r.user, r.item, err = p.parties(); err != nil {
		return nil, setting.Invalid("the model cannot recommend: %v", err)
	}
	if r.swapped, err = r.userIsSecond(user); err != nil {
		return nil, err
	}
	if r.swapped {
		r.user, r.item = r.item, r.user
	}
	if r.items, err = p.valuesOf(r.item.Field); err != nil {
		return nil, err
	}
	return r, nil
}

// withWeightsOf returns a recommender that ranks by p, which has the same description as r's own model.
func (r *Recommender) withWeightsOf(ctx context.Context, p *Predictor) (_ *Recommender, err error) {
	ready := *r
	ready.p, ready.items = p, cmp.Or(p.items, r.items)
	if p.factorises() {
		ready.vectors, err = p.factors(ctx, ready.items.Len(), !r.swapped, func(rows *feature.Rows, lo, hi int) {
			ready.items.Rows(rows, r.enc, r.item.Field, lo, hi)
		})
	}
	return &ready, err
}

// parties returns the model's user and item, or says why its items have no one order for a user.
func (p *Predictor) parties() (user, item model.Party, err error) {
	const advice = "train it with --user and --item"
	enc := p.description.Encoding
	user, item = p.description.Network.Parties(enc)
	switch {
	case enc.Task == feature.Retrieval:
		return user, item, nil
	case user.Field < 0 || item.Field < 0:
		return user, item, errors.New("it does not know which columns are the user and the item; " + advice)
	case enc.Outputs() > 1:
		return user, item, errors.New("it has several classes or labels, and so no one score to rank by")
	case enc.Fields[user.Field].Kind != feature.Categorical || enc.Fields[item.Field].Kind != feature.Categorical:
		return user, item, fmt.Errorf("it pairs %q with %q, which do not both hold one id in a row; %s",
			columnOf(enc, user.Field), columnOf(enc, item.Field), advice)
	case enc.ItemField() >= 0:
		return user, item, nil
	}
	for i, c := range enc.Columns {
		if c.Role == feature.RoleFeature && i != enc.Fields[user.Field].Column && i != enc.Fields[item.Field].Column && !enc.HoldsTimes(i) {
			return user, item, fmt.Errorf("it does not know whether column %q describes the item; %s", c.Name, advice)
		}
	}
	return user, item, nil
}

func (r *Recommender) userIsSecond(named string) (bool, error) {
	stated := r.enc.UserField() >= 0 || r.enc.ItemField() >= 0
	if named == "" {
		return !stated && namedLikeUser(columnOf(r.enc, r.item.Field)) && !namedLikeUser(columnOf(r.enc, r.user.Field)), nil
	}
	field, err := r.enc.ValueField(named)
	if err != nil {
		return false, setting.Invalid("the user: %v", err)
	}
	if r.user.Field < 0 {
		if !slices.Contains(r.user.Columns, r.enc.Fields[field].Column) {
			return false, setting.Invalid("column %q describes the item, not the user", named)
		}
		return false, nil
	}
	if field != r.user.Field && (stated || field != r.item.Field) {
		return false, setting.Invalid("the model's user is column %q, not %q", columnOf(r.enc, r.user.Field), named)
	}
	return field == r.item.Field, nil
}

// userColumn names the column of users in what the recommender writes. If the model has none, each row is a user, known by its number.
func (r *Recommender) userColumn() string {
	if r.user.Field < 0 {
		return "row"
	}
	return columnOf(r.enc, r.user.Field)
}

func namedLikeUser(column string) bool {
	name := source.FoldName(column)
	return name == "uid" || slices.ContainsFunc([]string{"user", "customer", "member", "visitor"}, func(word string) bool {
		return strings.Contains(name, word)
	})
}

// valuesOf returns the values that the model keeps of a field.
func (p *Predictor) valuesOf(field int) (*catalog.Values, error) {
	enc, files := p.description.Encoding, p.description.Values
	if p.items != nil && field == enc.ItemField() {
		return p.items, nil
	}
	i := slices.IndexFunc(files, func(f saved.ValuesFile) bool { return f.Field == field })
	if i < 0 {
		return nil, setting.Invalid("the model has only the hashes of the values of column %q. %s",
			columnOf(enc, field), howToKeep(enc, field))
	}
	values, err := files[i].Decode(enc)
	if err != nil {
		return nil, badModel(err)
	}
	return values, nil
}

func howToKeep(enc *feature.Encoding, field int) string {
	return fmt.Sprintf("Name the column in model.keep_values: run the job's command again with --set model.keep_values=%s, "+
		"which trains nothing anew", columnOf(enc, field))
}

func (p *Predictor) factorises() bool {
	if p.module != nil {
		return p.description.Encoding.Task == feature.Retrieval
	}
	m, err := model.New(p.description.Network, p.description.Encoding)
	return err == nil && m.Factorises()
}

// factors returns the vectors of so many users or items. It calls fill, from all cores, for the rows of those from lo up to hi.
func (p *Predictor) factors(
	ctx context.Context, count int, ofItems bool, fill func(rows *feature.Rows, lo, hi int),
) (catalog.Vectors, error) {
	var vectors catalog.Vectors
	err := inOrder(ctx, count, scoringRows, func(ctx context.Context, lo, hi int) ([]float32, error) {
		var rows feature.Rows
		fill(&rows, lo, hi)
		numbers, err := p.factorsOf(ctx, &rows, ofItems)
		if err == nil && !kernel.AllFinite(numbers) {
			err = badModel(errors.New("a vector is not finite: the model's weights are damaged, or a feature's value is huge"))
		}
		return numbers, err
	}, func(lo, hi int, numbers []float32) error {
		if lo == 0 {
			vectors.Width = len(numbers) / hi
			vectors.Numbers = make([]float32, 0, count*vectors.Width)
		}
		vectors.Numbers = append(vectors.Numbers, numbers...)
		return nil
	})
	return vectors, err
}

// factorsOf returns a new vector for each of some rows, which it may change.
func (p *Predictor) factorsOf(ctx context.Context, rows *feature.Rows, ofItems bool) (numbers []float32, err error) {
	if p.module != nil {
		err = p.withModule(ctx, func(s *torch.Session) (err error) {
			numbers, err = s.Vectors(ctx, rows, ofItems, p.savedRows)
			return err
		})
		return numbers, err
	}
	rows.Append(feature.Example{Dense: make([]float32, p.description.Encoding.DenseWidth())})
	err = p.withScorer(rows, rows.Keys, nil, func(s *scorer) error {
		numbers = s.Factors(ofItems)
		return nil
	})
	return numbers, err
}

// rank finds the top items for each query on all cores, and gives them to use in the order of the queries.
func (r *Recommender) rank(ctx context.Context, queries []catalog.Query, top int, use func(query int, picks []catalog.Pick) error) error {
	// A block of queries shares a pass over the items' vectors, and holds up to about so many picks.
	const mostQueries, mostPicks = 256, 1 << 20
	top = max(min(top, r.items.Len()), 1)
	block := min(max(mostPicks/top, 1), mostQueries, batchRowsFor(queries))
	offer := r.offerByVectors
	if r.vectors.Width == 0 {
		block, offer = 1, r.offerByPairs
	}
	return inOrder(ctx, len(queries), block, func(ctx context.Context, lo, hi int) (picks [][]catalog.Pick, err error) {
		best := selections(queries[lo:hi], top)
		err = offer(ctx, queries[lo:hi], best)
		for i := range best {
			picks = append(picks, best[i].Picks())
		}
		return picks, err
	}, func(lo, _ int, picks [][]catalog.Pick) error {
		for i := range picks {
			if err := use(lo+i, picks[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

// batchRowsFor is the size of a batch in which each row may be as long as the longest query, as a module pads its lists, and as a pair
// repeats its user's keys. It is small only if a list is very long.
func batchRowsFor(queries []catalog.Query) int {
	const mostEntries = 1 << 20
	longest := 1
	for i := range queries {
		longest = max(longest, len(queries[i].Features.Entries))
	}
	return min(max(mostEntries/longest, 1), scoringRows)
}

// userVectors returns the vector of each query.
func (r *Recommender) userVectors(ctx context.Context, queries []catalog.Query) (catalog.Vectors, error) {
	return r.p.factors(ctx, len(queries), r.swapped, func(rows *feature.Rows, lo, hi int) { *rows = *featuresOf(queries[lo:hi]) })
}

func (r *Recommender) offerByVectors(ctx context.Context, queries []catalog.Query, best []catalog.Best) error {
	users, err := r.userVectors(ctx, queries)
	if err != nil {
		return err
	}
	return catalog.Rank(ctx, best, users, r.vectors)
}

// offerByPairs runs the whole network on each pair of a user and an item.
func (r *Recommender) offerByPairs(ctx context.Context, queries []catalog.Query, best []catalog.Best) error {
	var items, pairs feature.Rows
	step := batchRowsFor(queries)
	for lo := 0; lo < r.items.Len(); lo += step {
		if err := ctx.Err(); err != nil {
			return err
		}
		r.items.Rows(&items, r.enc, r.item.Field, lo, min(lo+step, r.items.Len()))
		for i := range queries {
			pairs.Join(queries[i].Features, &items)
			if err := r.p.score(ctx, &pairs, func(_ nn.Network, scores []float32) { best[i].Offer(lo, scores) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// inOrder cuts the numbers below count into blocks, works on a few blocks for each core at a time, and uses the results in order.
func inOrder[R any](
	ctx context.Context, count, block int, work func(ctx context.Context, lo, hi int) (R, error), use func(lo, hi int, result R) error,
) error {
	type task struct {
		lo, hi int
		result R
	}
	ctx, cancel := context.WithCancel(ctx)
	next := 0
	take := func(_ context.Context, t *task) error {
		if next >= count {
			return io.EOF
		}
		t.lo, t.hi = next, min(next+block, count)
		next = t.hi
		return nil
	}
	tasks := inorder.Start(ctx, runtime.GOMAXPROCS(0), take, func(_ int, t *task) (err error) {
		t.result, err = work(ctx, t.lo, t.hi)
		return err
	})
	defer tasks.Close()
	defer cancel()
	for range (count + block - 1) / block {
		t, err := tasks.Next()
		if err != nil {
			return err
		}
		if err := use(t.lo, t.hi, t.result); err != nil {
			return err
		}
	}
	return nil
}
