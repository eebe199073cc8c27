package train_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
)

// likesOn dates the pairs of likes, and gives each item a kind.
func likesOn(day string, keep func(item int) bool) string {
	text := "user,item,kind,day\n"
	for _, line := range strings.Fields(likes(200))[1:] {
		var user, item int
		_, _ = fmt.Sscanf(line, "u%d,i%d", &user, &item)
		if keep(item) {
			text += fmt.Sprintf("%s,k%d,%s\n", line, item%tastes, day)
		}
	}
	return text
}

// rankedFor returns all the items of a folder's latest model, in a user's order.
func rankedFor(t *testing.T, dir, user string) (items []string) {
	t.Helper()
	p := must(train.Load(t.Context(), dir))(t)
	defer p.Close()
	lists := must(must(p.Recommender(t.Context(), ""))(t).Recommend(t.Context(), []string{"user"}, [][]string{{user}}, 1000, nil))(t)
	for _, pick := range lists[0] {
		items = append(items, pick.Item)
	}
	return items
}

func TestRetrievalFollowsItemsAsTheyComeAndGo(t *testing.T) {
	t.Parallel()
	const all = tastes * itemsOfTaste
	first := likesOn("2026-01-01", func(int) bool { return true })
	batch := newRetrieval(t, first)
	batch.Config.Train.Epochs, batch.Config.Data.Ignore = 3, []string{"day"}
	batch.run(t)

	f := following(t, newRetrieval(t, ""))
	f.Config.Data.Time, f.Config.Model.ExpireAfter = "day", 30*24*time.Hour
	f.startFrom(batch.Out).awaitExamples(0)
	if got, want := rankedFor(t, f.Out, "u7"), rankedFor(t, batch.Out, "u7"); len(got) != all || !slices.Equal(got, want) {
		t.Fatalf("the first version ranks %v, and the earlier model %v", got, want)
	}
	live := must(train.Watch(t.Context(), f.Out, train.WatchOptions{}))(t)
	defer live.Close()
	// ranked also checks that a server which has gone from version to version agrees with one that opens the last.
	examples := int64(0)
	ranked := func(text string, good int) []string {
		t.Helper()
		f.add(text)
		examples += int64(good)
		version := f.awaitExamples(examples).Published.Version
		f.await("the server", func(train.Stream) bool { return live.State().Version >= version })
		items := rankedFor(t, f.Out, "u7")
		served := must(live.Recommend(t.Context(), []train.Column{{Name: "user", Text: []string{"u7"}}}, 1000, items[:1]))(t)
		if !slices.Equal(served.Columns[2].Text, items[1:]) {
			t.Fatalf("the server ranks %v without the first of %v", served.Columns[2].Text, items)
		}
		return items
	}
	ranked(likesOn("2026-01-02", func(int) bool { return true }), 2000)

	// A range of one item has no negatives of its own.
	novelty := "Né " + strings.Repeat("w", 252)
	text := "user,item,kind,day\nu7," + novelty + "w,k2,2026-01-02\n"
	for user := range 200 {
		text += fmt.Sprintf("u%d,%s,k0,2026-01-02\n", user%2*5+2, novelty)
	}
	if items := ranked(text, 200); len(items) != all+1 || items[0] != novelty {
		t.Errorf("the items are %v, want the new one first", items)
	}
	status := f.await("a loss", func(s train.Stream) bool { return s.Metrics["sampled_loss"] > 0 })
	if status.BadRows != 1 {
		t.Errorf("%d rows are bad, want the one whose item is too long", status.BadRows)
	}

	later := likesOn("2026-06-01", func(item int) bool { return item < all/2 })
	items := ranked(later, strings.Count(later, "\n")-1)
	if len(items) != all/2 || slices.Contains(items, novelty) {
		t.Errorf("the items are %v, want only the %d that have not expired", items, all/2)
	}
	f.stop()
	testkit.WantText(t, "the notes", f.said(), "has 257 bytes")

	again := newRetrieval(t, "user,item,kind,day\nu1,last,k1,2026-06-02\nu2,i2,k2,2026-06-02\n")
	again.Config.Train.Epochs, again.Config.Train.InitFrom = 1, f.Out
	again.run(t)
	if items := rankedFor(t, again.Out, "u7"); len(items) != all/2+1 {
		t.Errorf("a batch job that goes on has the items %v, want the stream's and one more", items)
	}
}
