package train_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/train"
)

func TestAColumnThatAStreamLosesIsNamedUntilItIsBack(t *testing.T) {
	t.Parallel()
	f := newFollower(t)
	add := func(key string, rows int) {
		var text strings.Builder
		for i := range rows {
			fmt.Fprintf(&text, `{"%s": "s%d", "price": %d.5, "tags": ["a", "t%d"], "y": %d}`+"\n", key, i%7, f.files+i%13, i%3, i%2)
		}
		f.move(write(t, "rows.jsonl", text.String()))
	}
	add("shop", 100)
	f.start().awaitExamples(100)
	add("store", 600)
	if s := f.awaitExamples(700); len(s.Problems) > 0 {
		t.Errorf("a short gap gives %q", s.Problems)
	}
	add("store", 600)
	s := f.await("a problem", func(s train.Stream) bool { return len(s.Problems) > 0 })
	const named = `the column "shop" has no value`
	if len(s.Problems) != 1 || !strings.Contains(s.Problems[0], named) {
		t.Errorf("the problems are %q", s.Problems)
	}
	add("store", 10)
	f.awaitExamples(1310)
	add("shop", 10)
	f.await("the problem's end", func(s train.Stream) bool { return len(s.Problems) == 0 })
	f.stop()
	if said := f.said(); strings.Count(said, named) != 1 {
		t.Errorf("the job said:\n%s", said)
	}
}
