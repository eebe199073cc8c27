package train_test

import (
	"io"
	"testing"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
)

func TestRecommendSaysWhatItLeftOutAndWhatItNeeds(t *testing.T) {
	t.Parallel()
	r := shopTrial(t, "fm", false)
	r.run(t)
	recommender := must(r.predictor(t).Recommender(t.Context(), ""))(t)
	in := train.Input{Paths: []string{write(t, "users.csv", "user,device\nu1,d0\n")}}
	for pairs, want := range map[string]string{
		"u1,i1\nu1,i1\nu1,i2\nu2,i3\n": "left out of the ranking: 2, from 4 rows",
		"u2,i1\nu3,i1\n":               "no pairs were left out of the ranking: none of the 2 rows",
	} {
		in.Exclude = []string{write(t, "seen.csv", "user,item\n"+pairs)}
		_, notes := recommended(t, recommender, in, 1)
		testkit.WantText(t, "the notes", notes, want)
	}
	in.Exclude = []string{write(t, "swapped.csv", "user,item\ni1,u1\ni2,u1\n")}
	wantFailure(t, recommender.WriteCSV(t.Context(), io.Discard, in, 1), fault.BadConfig, "are swapped")
	in = train.Input{Paths: []string{write(t, "users.csv", "user\nu1\n")}}
	wantFailure(t, recommender.WriteCSV(t.Context(), io.Discard, in, 1), fault.BadData, "train with --ignore")
}
