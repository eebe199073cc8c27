package train_test

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
)

const shopItems = 12

var shopColumns = []string{"item", "genre", "price", "user", "device"}

// shopRow has an item with its genre and price, and a user on a device.
func shopRow(item, user, device int) []string {
	return []string{
		fmt.Sprint("i", item), fmt.Sprint("g", item%3), fmt.Sprintf("%.2f", 1.37*float64(item)),
		fmt.Sprint("u", user), fmt.Sprint("d", device),
	}
}

// shopTrial trains on rows whose label depends on each column, and on how the user and the item go together.
func shopTrial(t *testing.T, kind string, regression bool) *trial {
	random := rand.New(rand.NewPCG(1, 7))
	text := strings.Join(shopColumns, ",") + ",y\n"
	for range 600 {
		item, user, device := random.IntN(shopItems), random.IntN(8), random.IntN(2)
		signal := float64(item%3+device+2*((user+item)%2)) + float64(item)/6 - 3.5 + random.NormFloat64()
		label := fmt.Sprint(signal > 0)
		if regression {
			label = fmt.Sprintf("%.2f", 10+3*signal)
		}
		text += strings.Join(shopRow(item, user, device), ",") + "," + label + "\n"
	}
	r := pairTrial(t, write(t, "shop.csv", text))
	r.Config.Model.Type, r.Config.Train.Epochs, r.Config.Train.LearningRate, r.Config.Data.Numeric = kind, 5, 0.2, []string{"price"}
	if kind == "linear" {
		r.Config.Model.Dim = 0
	}
	return r
}

func innerProduct(t *testing.T, users, items *train.Vectors, user, item string) (sum float64) {
	u, i := slices.Index(users.Values, user), slices.Index(items.Values, item)
	if u < 0 || i < 0 || users.Width != items.Width {
		t.Fatalf("there are no vectors of one width for %s and %s", user, item)
	}
	for k := range users.Width {
		sum += float64(users.Numbers[u*users.Width+k]) * float64(items.Numbers[i*items.Width+k])
	}
	return sum
}

func TestRecommendationsAndVectorsFollowThePredictions(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		kind string
		// additive says that the device adds the same to every item, and so is left out of the scores.
		regression, additive, factorises bool
	}{
		{"mf", false, true, true}, {"mf", true, true, true}, {"linear", false, true, true},
		{"fm", true, false, true}, {"deepfm", false, false, false},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			r := shopTrial(t, c.kind, c.regression)
			r.run(t)
			p := r.predictor(t)
			recommender := must(p.Recommender(t.Context(), ""))(t)
			list := must(recommender.Recommend(t.Context(), []string{"device", "user"}, [][]string{{"d1", "u3"}}, 100, nil))(t)[0]
			if len(list) != shopItems || list[0].Score < list[shopItems-1].Score+0.5 {
				t.Fatalf("the list is %v", list)
			}
			var offset float64
			for rank, pick := range list {
				var item int
				must(fmt.Sscanf(pick.Item, "i%d", &item))(t)
				want := must(p.Predict(shopColumns, [][]string{shopRow(item, 3, 1)}))(t)[0].Value
				if !c.regression {
					want = math.Log(want / (1 - want))
				}
				if rank == 0 && c.additive {
					offset = want - float64(pick.Score)
				}
				if math.Abs(float64(pick.Score)+offset-want) > 1e-4 || rank > 0 && pick.Score > list[rank-1].Score {
					t.Errorf("rank %d is %v, and predict gives %v less %v", rank+1, pick, want, offset)
				}
			}
			users, err := recommender.UserVectors(t.Context(), train.Input{Paths: []string{write(t, "u.csv", "user,device\nu3,d1\n")}})
			if !c.factorises {
				wantFailure(t, err, fault.BadConfig, "see the user and the item together")
				return
			}
			testkit.NoError(t, err)
			kept, err := p.Vectors(t.Context(), "user")
			if c.additive {
				users = must(kept, err)(t)
			} else {
				wantFailure(t, err, fault.BadConfig, "model.keep_values=user")
			}
			items := must(p.Vectors(t.Context(), "item"))(t)
			for _, pick := range list {
				if got := innerProduct(t, users, items, "u3", pick.Item); math.Abs(got-float64(pick.Score)) > 1e-4 {
					t.Errorf("the vectors give %v for %v", got, pick)
				}
			}
		})
	}
}

// recommended returns the lines of a recommender's CSV without their scores, and its notes.
func recommended(t *testing.T, r *train.Recommender, in train.Input, top int) (lines, notes string) {
	t.Helper()
	var out bytes.Buffer
	in.Note = func(line string) { notes += line + "\n" }
	testkit.NoError(t, r.WriteCSV(t.Context(), &out, in, top))
	for _, cells := range must(csv.NewReader(&out).ReadAll())(t) {
		lines += strings.Join(cells[:3], " ") + "\n"
	}
	return lines, notes
}

func TestRecommendReadsUsersAndExclusionsAsPeopleWriteThem(t *testing.T) {
	t.Parallel()
	// No key gets a row, so all scores are equal, and the items come by their counts and then by their texts.
	r := pairTrial(t, meetings(t, "007", "=cmd()", `"a,b"`), meetings(t, "007", "b"))
	r.Config.Model.AdmitAfter = 1000
	r.run(t)
	recommender := must(r.predictor(t).Recommender(t.Context(), ""))(t)
	in := train.Input{
		Paths: []string{write(t, "users.csv", "item,User\nb,u2\nb,+new()\nb,\n007,u2\n")},
		Exclude: []string{
			write(t, "seen.csv", "user,item\nu2,007\nu2,007\nu2,unknown\nu1,b\n"), write(t, "seen.tsv", "item\tuser\na,b\t+new()\n"),
		},
	}
	lines, notes := recommended(t, recommender, in, math.MaxInt)
	want := "user rank item\nu2 1 a,b\nu2 2 '=cmd()\nu2 3 b\n'+new() 1 007\n'+new() 2 '=cmd()\n'+new() 3 b\n"
	if lines != want || !strings.Contains(notes, `no value in column "user": 1`) || !strings.Contains(notes, "as a new user: 2 of 2") {
		t.Errorf("got\n%s%swant\n%s", lines, notes, want)
	}
	lists := must(recommender.Recommend(t.Context(), nil, [][]string{{"u2"}, {"u3"}}, 1, [][]string{{"007", "a,b", "unknown"}, nil}))(t)
	if lists[0][0].Item != "=cmd()" || lists[1][0].Item != "a,b" || len(lists[0]) != 1 {
		t.Errorf("got %v", lists)
	}
	var out bytes.Buffer
	wantFailure(t, recommender.WriteCSV(t.Context(), &out, in, 0), fault.BadConfig, "--top")
	in.Exclude = []string{write(t, "users.csv", "user,town\nu2,x\n")}
	if err := recommender.WriteCSV(t.Context(), &out, in, 1); err == nil || !strings.Contains(err.Error(), "called item") || out.Len() > 0 {
		t.Errorf("got %v and %q", err, &out)
	}
}

func TestRecommendWithAPairThatMFChose(t *testing.T) {
	t.Parallel()
	rows := func(header string) string {
		for i := range 400 {
			header += fmt.Sprintf("%d,%d,%d,%d\n", 500+i%23, 100+i%19, 1_600_000_000+977*i, i%2)
		}
		return write(t, "rows.csv", header)
	}
	r := newTrial(t, rows("film,user_id,timestamp,y\n"))
	r.Config.Model.Type, r.Config.Train.Epochs, r.Config.Data.Categorical = "mf", 1, []string{"1", "2"}
	r.run(t)
	p := r.predictor(t)
	both := train.Input{Paths: []string{write(t, "pair.csv", "film,user_id\n501,102\n")}}
	for user, want := range map[string]string{"": "user_id rank film\n102 1 5", "film": "film rank user_id\n501 1 1"} {
		if lines, _ := recommended(t, must(p.Recommender(t.Context(), user))(t), both, 1); !strings.HasPrefix(lines, want) {
			t.Errorf("for the user %q, got\n%s", user, lines)
		}
	}
	best := must(must(p.Recommender(t.Context(), ""))(t).Recommend(t.Context(), nil, [][]string{{"102"}}, 1, nil))(t)[0][0]
	got := innerProduct(t, must(p.Vectors(t.Context(), "user_id"))(t), must(p.Vectors(t.Context(), "film"))(t), "102", best.Item)
	if math.Abs(got-float64(best.Score)) > 1e-5 {
		t.Errorf("the vectors give %v for %v", got, best)
	}

	// Without a header, a file may have all the columns or only the user's.
	unnamed := newTrial(t, rows(""))
	unnamed.Config.Model, unnamed.Config.Train = r.Config.Model, r.Config.Train
	unnamed.Config.Data.Label, unnamed.Config.Data.User, unnamed.Config.Data.Item = "4", "2", "1"
	unnamed.run(t)
	recommender := must(unnamed.predictor(t).Recommender(t.Context(), ""))(t)
	allColumns := write(t, "a.csv", "501,102,1600000000,1\n501,103,1600000000,1\n")
	whole, _ := recommended(t, recommender, train.Input{Paths: []string{allColumns}}, 3)
	alone, _ := recommended(t, recommender, train.Input{Paths: []string{write(t, "b.csv", "102\n103\n")}}, 3)
	if whole != alone || !strings.Contains(alone, "\n103 3 5") {
		t.Errorf("got\n%sand\n%s", whole, alone)
	}
}

func TestRecommendRefusesAModelWithNoOneRanking(t *testing.T) {
	t.Parallel()
	for text, change := range map[string]func(*train.Config){
		"which columns are the user and the item": func(c *train.Config) { c.Model.Type, c.Data.User, c.Data.Item = "fm", "", "" },
		"describes the item":                      func(c *train.Config) { c.Data.User, c.Data.Item = "", "" },
		"several classes":                         func(c *train.Config) { c.Data.Label = "genre" },
	} {
		r := shopTrial(t, "mf", false)
		r.Config.Train.Epochs = 1
		change(&r.Config)
		r.run(t)
		_, err := r.predictor(t).Recommender(t.Context(), "")
		wantFailure(t, err, fault.BadConfig, text)
	}
}
