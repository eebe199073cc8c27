package train

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/muster/muster/train/internal/catalog"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// Recommend returns a retrieval model's top items for each row, leaving out the items to exclude. Rows are as for [Live.Score], but need
// only the user's columns.
//
// The answer has the columns of [Recommender.WriteParquet]: the user, "rank", the item and "score". It has equally many items for
// each row in turn, even where a user comes twice.
func (l *Live) Recommend(ctx context.Context, columns []Column, top int, exclude []string) (Scores, error) {
	v, err := l.acquire()
	if err != nil {
		return Scores{}, err
	}
	defer v.release()
	ranking := v.model.ranking
	if ranking.refusal != nil {
		return Scores{}, ranking.refusal
	}
	if top < 1 {
		return Scores{}, badRequest("top must be at least 1, not %d", top)
	}
	r, err := ranking.requests.encode(columns)
	if err != nil {
		return Scores{}, err
	}
	defer ranking.requests.recycle(r)
	answer := Scores{Version: v.number, Columns: ranking.outputs()}
	top = min(top, cmp.Or(v.predictor.items, ranking.items).Len())
	if r.rows*top*len(answer.Columns) > mostOutputs {
		return Scores{}, badRequest("%d rows of %d items are over the limit of %d cells in an answer", r.rows, top, mostOutputs)
	}
	if err := ranking.checkUsers(r, top); err != nil {
		return Scores{}, err
	}
	// Unlike the rows that are scored, all the queries are held at once.
	const mostEntries = 1 << 22
	if entries := r.encoder.Entries(); entries > mostEntries {
		return Scores{}, badRequest("the rows have %d values, and the limit for top items is %d", entries, mostEntries)
	}
	var queries []catalog.Query
	for len(queries) < r.rows {
		r.encoder.Fill(&r.batch, len(queries), scoringRows)
		queries = appendQueries(queries, &r.batch.Rows, ranking.carry)
		answer.countIDs(&r.batch, &v.predictor.weights, nil)
	}
	ranking.asked.Store(time.Now().Unix())
	recommender, err := v.recommender(ctx, l.life)
	if err != nil {
		return Scores{}, err
	}
	if err := recommender.exclude(queries, exclude); err != nil {
		return Scores{}, err
	}
	users, ranks, items, scores := &answer.Columns[0], &answer.Columns[1], &answer.Columns[2], &answer.Columns[3]
	if err := recommender.rank(ctx, queries, top, func(row int, picks []catalog.Pick) error {
		user := ranking.userOf(r, row)
		for i, pick := range picks {
			users.Text = append(users.Text, user)
			ranks.Ints = append(ranks.Ints, int64(i+1))
			items.Text = append(items.Text, recommender.items.Text(int(pick.Item)))
			scores.Floats = append(scores.Floats, float64(pick.Score))
		}
		return nil
	}); err != nil {
		return Scores{}, err
	}
	return answer, nil
}

// ranking is what the versions of a model share in order to recommend.
type ranking struct {
	// refusal says why the model cannot. Nothing else is then set.
	refusal error
	// Recommender has no vectors of items, as those belong to a version. So do the items themselves, in retrieval on a stream.
	*Recommender
	// requests read only the user's columns, and carry restates such a row for the model.
	requests requests
	carry    func(*feature.Rows, int) feature.Example
	// asked is when the last request came, in seconds since 1970.
	asked atomic.Int64
}

func newRanking(p *Predictor) *ranking {
	r, err := p.recommenderWithoutVectors("")
	if err != nil {
		return &ranking{refusal: err}
	}
	narrow := r.enc.Narrow(r.user.Columns, false)
	return &ranking{Recommender: r, requests: requests{enc: narrow}, carry: r.enc.Carry(narrow, r.user.Columns)}
}

// inDemand reports whether a new version is likely to be asked for top items, and so should have its vectors before it is served.
func (k *ranking) inDemand() bool {
	const memory = 5 * time.Minute
	return k.refusal == nil && time.Since(time.Unix(k.asked.Load(), 0)) < memory
}

func (k *ranking) outputs() []Column {
	item := columnOf(k.enc, k.item.Field)
	return []Column{{Name: k.userColumn()}, {Name: "rank", Kind: Int}, {Name: item}, {Name: "score", Kind: Float32}}
}

func (r *Recommender) exclude(queries []catalog.Query, items []string) error {
	if len(items) == 0 {
		return nil
	}
	places, err := r.placesOf(items)
	if err != nil {
		return badRequest("the items to exclude: %v", err)
	}
	for i := range queries {
		queries[i].Excluded = places
	}
	return nil
}

// checkUsers bounds the text of an answer, which has a row's user once for each item.
func (k *ranking) checkUsers(r *request, top int) error {
	if k.user.Field < 0 {
		return nil
	}
	const mostBytes, bytesOfNumber = 1 << 25, 8
	column := r.encoder.Column(r.columns, k.enc.Fields[k.user.Field].Column)
	size := bytesOfNumber * (column.Values() - len(column.Text))
	for _, text := range column.Text {
		size += len(text)
	}
	if column.Len() == 1 {
		size *= r.rows
	}
	if size*top > mostBytes {
		return badRequest("the answer would repeat the users for each item in %d bytes, and the limit is %d", size*top, mostBytes)
	}
	return nil
}

// userOf returns a row's user as the request wrote it, or the row's number if the model has no column of users.
func (k *ranking) userOf(r *request, row int) string {
	column := &source.Column{Ints: []int64{int64(row + 1)}}
	if k.user.Field >= 0 {
		column = r.encoder.Column(r.columns, k.enc.Fields[k.user.Field].Column)
	}
	// The encoder has found the cell valid.
	text, _ := column.AppendCell(nil, min(row, column.Len()-1), source.Point)
	return string(text)
}

// recommender returns the version's own, whose vectors of items are computed once. The caller must hold the version.
//
// That work goes on until life ends, even if ctx does sooner. Otherwise callers with short deadlines would never get an answer.
func (v *liveVersion) recommender(ctx, life context.Context) (*Recommender, error) {
	if r := v.ranker.Load(); r != nil {
		return r, nil
	}
	select {
	case v.computing <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if r := v.ranker.Load(); r != nil {
		<-v.computing
		return r, nil
	}
	done := make(chan error, 1)
	v.users.join()
	go func() {
		defer v.release()
		r, err := v.model.ranking.withWeightsOf(life, v.predictor)
		if err == nil {
			v.ranker.Store(r)
		}
		<-v.computing
		done <- err
	}()
	select {
	case err := <-done:
		return v.ranker.Load(), err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
