package train_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

// made writes rows whose label follows the log odds that row returns with its cells.
func made(t *testing.T, header string, rows int, seed uint64, row func(*rand.Rand) (string, float64)) string {
	var text strings.Builder
	random := rand.New(rand.NewPCG(seed, 3))
	text.WriteString(header + ",y\n")
	for range rows {
		cells, logOdds := row(random)
		fmt.Fprintf(&text, "%s,%t\n", cells, random.Float64() < 1/(1+math.Exp(-logOdds)))
	}
	return write(t, "rows.csv", text.String())
}

// aucByDefault trains with default settings, in sync mode so that the result is the same on every run.
func aucByDefault(t *testing.T, kind, header string, rows int, row func(*rand.Rand) (string, float64), shares ...string) float64 {
	r := newTrial(t, made(t, header, rows, 1, row))
	r.Config.Data.Test, r.Config.Data.Shares = []string{made(t, header, 4000, 2, row)}, shares
	r.Config.Model.Type = kind
	r.Config.Train.Epochs, r.Config.Train.Mode, r.Config.Train.Round = 0, "sync", 1
	auc := r.run(t).Test["auc"]
	t.Logf("AUC %.4f", auc)
	return auc
}

func latentVectors(count int) [][3]float64 {
	random, vectors := rand.New(rand.NewPCG(7, uint64(count))), make([][3]float64, count)
	for i := range vectors {
		vectors[i] = [3]float64{random.NormFloat64(), random.NormFloat64(), random.NormFloat64()}
	}
	return vectors
}

func affinity(a, b [3]float64) float64 { return a[0]*b[0] + a[1]*b[1] + a[2]*b[2] }

func TestDefaultsFindTheOnePairThatMattersAmongIdleColumns(t *testing.T) {
	t.Parallel()
	users, items := latentVectors(200), latentVectors(300)
	row := func(random *rand.Rand) (string, float64) {
		user, item := random.IntN(len(users)), random.IntN(len(items))
		cells := fmt.Sprintf("u%d,i%d", user, item)
		for _, values := range []int{3, 5, 10, 20, 30, 50} {
			cells += fmt.Sprintf(",v%d", random.IntN(values))
		}
		return cells, 1.2 * affinity(users[user], items[item])
	}
	for _, kind := range []string{"", "fm"} {
		if auc := aucByDefault(t, kind, "user,item,a,b,c,d,e,f", 24_000, row); auc < 0.75 {
			t.Errorf("the model type %q has an AUC of %.3f, where main effects give 0.5", kind, auc)
		}
	}
}

func TestTheLatestItemOfAHistoryCountsMostAtEitherEnd(t *testing.T) {
	t.Parallel()
	items := latentVectors(40)
	for _, latestFirst := range []bool{false, true} {
		row := func(random *rand.Rand) (string, float64) {
			item, latest := random.IntN(len(items)), random.IntN(len(items))
			history := fmt.Sprint("i", latest)
			for range 3 + random.IntN(6) {
				older := fmt.Sprint("i", random.IntN(len(items)))
				if latestFirst {
					history += "|" + older
				} else {
					history = older + "|" + history
				}
			}
			return fmt.Sprintf("i%d,%s", item, history), 1.5 * affinity(items[item], items[latest])
		}
		if auc := aucByDefault(t, "fm", "item,history", 12_000, row, "history=item"); auc < 0.8 {
			t.Errorf("with the latest first (%t) the AUC is %.3f", latestFirst, auc)
		}
	}
}

func TestFewRowsOfManyNumbersAreFittedAsByARegression(t *testing.T) {
	t.Parallel()
	const columns, useful = 150, 6
	header := "x0"
	for i := 1; i < columns; i++ {
		header += fmt.Sprint(",x", i)
	}
	row := func(random *rand.Rand) (cells string, logOdds float64) {
		for i := range columns {
			x := random.NormFloat64()
			cells += fmt.Sprintf(",%.3f", x)
			if i < useful {
				logOdds += 1.4 * x
			}
		}
		return cells[1:], logOdds
	}
	if auc := aucByDefault(t, "", header, 900, row); auc < 0.88 {
		t.Errorf("the AUC is %.3f", auc)
	}
}

func TestASecondLabelDoesNotHideThePairsFromTheFirst(t *testing.T) {
	t.Parallel()
	users, items := latentVectors(200), latentVectors(300)
	row := func(random *rand.Rand) (string, float64) {
		user, item := random.IntN(len(users)), random.IntN(len(items))
		cells := fmt.Sprintf("u%d,i%d", user, item)
		for _, values := range []int{3, 5, 10, 20, 30, 50} {
			cells += fmt.Sprintf(",v%d", random.IntN(values))
		}
		return fmt.Sprintf("%s,%t", cells, random.IntN(3) == 0), 0.75 * affinity(users[user], items[item])
	}
	const header = "user,item,a,b,c,d,e,f,other"
	r := newTrial(t, made(t, header, 32_000, 1, row))
	r.Config.Data.Test = []string{made(t, header, 4000, 2, row)}
	r.Config.Data.Label, r.Config.Data.Labels = "", []string{"y", "other"}
	r.Config.Train.Mode, r.Config.Train.Round = "sync", 1
	auc := r.run(t).Test["auc:y"]
	t.Logf("AUC %.4f", auc)
	if auc < 0.6 {
		t.Errorf("the AUC is %.3f, where main effects give 0.5", auc)
	}
}
