package train_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
)

func TestEveryModelAndEveryTaskLearnsFrom200Rows(t *testing.T) {
	t.Parallel()
	for task, kinds := range map[string][]string{
		"binary": {"fm", "deepfm"}, "multiclass": {"mlp", "deepfm"}, "regression": {"linear", "mf", "deepfm"},
	} {
		data, test := table(t, task, 200, 1), table(t, task, 1000, 2)
		for _, kind := range kinds {
			t.Run(task+"/"+kind, func(t *testing.T) {
				t.Parallel()
				r := newTrial(t, data)
				r.Config.Data.Test, r.Config.Model.Type, r.Config.Train.Mode = []string{test}, kind, "sync"
				r.Config.Train.Round, r.Config.Train.MaxEpochs = 1, 12
				got := r.run(t).Test
				// Guessing gives an accuracy of 0.5 or less, and an RMSE of 1600.
				if task == "regression" && got["rmse"] > 800 || task != "regression" && got["accuracy"] < 0.65 {
					t.Errorf("test metrics: %v", got)
				}
				alone := must(r.predictor(t).Evaluate(t.Context(), train.Input{Paths: []string{test}}, ""))(t)
				for name, value := range got {
					if math.Abs(alone.Metrics[name]-value) > 1e-5*value {
						t.Errorf("the saved model has %v, and the cluster had %v", alone.Metrics, got)
					}
				}
			})
		}
	}
}

func TestDefaultsSuitSmallRealValuedSparseData(t *testing.T) {
	t.Parallel()
	r := newTrial(t, documents(t, 200, 1))
	r.Config.Data.Test = []string{documents(t, 500, 2)}
	r.Config.Train.MaxEpochs = 15
	if got := r.run(t).Test; got["auc"] < 0.85 || got["log_loss"] > 0.55 {
		t.Errorf("test metrics: %v", got)
	}
}

func TestFewRowsOfManyNumbersFollowTheirSlopes(t *testing.T) {
	t.Parallel()
	rows := func(n int, seed uint64) string {
		random, text := rand.New(rand.NewPCG(seed, 4)), "a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,y\n"
		for range n {
			sum := 0.0
			for range 16 {
				x := random.NormFloat64()
				text, sum = text+fmt.Sprintf("%.3f,", x), sum+x/4
			}
			text += fmt.Sprintf("%.3f\n", sum)
		}
		return write(t, "rows.csv", text)
	}
	r := newTrial(t, rows(200, 1))
	r.Config.Data.Test, r.Config.Model.Type, r.Config.Train.MaxEpochs = []string{rows(200, 2)}, "linear", 20
	// The target's deviation is 1.
	if got := r.run(t).Test; got["rmse"] > 0.12 {
		t.Errorf("test metrics: %v", got)
	}
}

func TestMoreAsyncWorkersReachTheSameQuality(t *testing.T) {
	t.Parallel()
	data, test := table(t, "binary", testkit.Size(8000, 1500), 1), table(t, "binary", 2000, 2)
	var aucs []float64
	for _, workers := range []int{1, 2, 4, 8} {
		r := newTrial(t, data)
		r.cluster.Cluster.Workers, r.Config.Data.Test, r.Config.Train.Epochs = workers, []string{test}, testkit.Size(12, 4)
		aucs = append(aucs, r.run(t).Test["auc"])
	}
	// A model that misses the pair of categories stays below 0.975.
	if slices.Min(aucs) < testkit.Size(0.98, 0.85) || slices.Max(aucs)-slices.Min(aucs) > testkit.Size(0.005, 0.1) {
		t.Errorf("AUC with 1, 2, 4 and 8 workers: %v", aucs)
	}
}

var optimizers = []string{"adagrad", "rowwise_adagrad", "adam", "ftrl", "momentum", "sgd"}

func TestEveryOptimizerLearnsUnderEverySchedule(t *testing.T) {
	t.Parallel()
	data := table(t, "binary", 400, 1)
	for i, optimizer := range optimizers {
		for k, schedule := range []string{"constant", "cooldown", "linear", "cosine", "plateau"} {
			t.Run(optimizer+"/"+schedule, func(t *testing.T) {
				t.Parallel()
				r := newTrial(t, data)
				r.Config.Data.Validation, r.Config.Model.Type = []string{data}, "fm"
				c := &r.Config.Train
				c.Optimizer, c.Schedule, c.Epochs, c.LearningRate = optimizer, schedule, 3, 0.2
				if optimizer == "sgd" {
					// Its steps are the mean gradient, with nothing to lengthen them.
					c.LearningRate = 1
				}
				if (i+k)%2 == 0 {
					c.Mode, c.Round = "sync", 2
				}
				// A guess has the loss 0.69, and so has a model whose weights shrink with its rate.
				if got := r.run(t).HeldOut; got["log_loss"] > 0.4 {
					t.Errorf("%s: %v", c.Mode, got)
				}
			})
		}
	}
}

func TestEarlyStoppingKeepsTheBestWeights(t *testing.T) {
	t.Parallel()
	// With these labels turned round, every epoch after the first is worse.
	data := table(t, "binary", 500, 1)
	opposite := write(t, "opposite.csv", "shop,item,price,y\ns0,i1,-1.5,true\ns3,i2,1.5,false\ns0,i3,-0.5,true\n")
	r := newTrial(t, data)
	r.Config.Data.Validation, r.Config.Model.Type, r.Config.Train.Patience = []string{opposite}, "linear", 3
	result := r.run(t)
	if result.Epochs != 4 || result.BestEpoch != 1 || result.Examples != 4*500 {
		t.Errorf("result: %+v", result)
	}
	first, last := r.epochs[0].HeldOut["log_loss"], r.epochs[3].HeldOut["log_loss"]
	got := must(r.predictor(t).Evaluate(t.Context(), train.Input{Paths: []string{opposite}}, ""))(t).Metrics["log_loss"]
	if math.Abs(got-first) > 1e-6 || last < first+0.01 {
		t.Errorf("the model has the loss %v, the first epoch had %v and the last %v", got, first, last)
	}
}

func TestExampleWeightsCountInAnyUnit(t *testing.T) {
	t.Parallel()
	for _, unit := range []float64{1e-6, 1e6} {
		data := write(t, "rows.csv", "shop,w,y\n"+strings.Repeat(fmt.Sprintf("a,%g,1\na,%g,0\nb,%[2]g,1\nb,%[1]g,0\n", 4*unit, unit), 100))
		r := newTrial(t, data)
		r.Config.Data.Weight, r.Config.Data.Test, r.Config.Train.Epochs = "w", []string{data}, 8
		accuracy := r.run(t).Test["accuracy"]
		got := must(r.predictor(t).Predict([]string{"shop"}, [][]string{{"a"}}))(t)[0].Value
		if math.Abs(got-0.8) > 0.05 || math.Abs(accuracy-0.8) > 1e-6 {
			t.Errorf("unit %g: probability %v and accuracy %v, want 0.8 for both", unit, got, accuracy)
		}
	}
}

func TestPenaltiesShrinkWeights(t *testing.T) {
	t.Parallel()
	data := table(t, "binary", 1000, 1)
	measure := func(change func(*train.Train)) (size float64, zeros int) {
		r := newTrial(t, data)
		r.Config.Model.Type, r.Config.Train.Epochs = "linear", 5
		change(&r.Config.Train)
		r.run(t)
		for _, w := range r.linearRows(t) {
			size += math.Abs(float64(w))
			if w == 0 {
				zeros++
			}
		}
		return size, zeros
	}
	free, _ := measure(func(*train.Train) {})
	l1, _ := measure(func(c *train.Train) { c.L1 = 0.2 })
	l2, _ := measure(func(c *train.Train) { c.L2 = new(1.0) })
	_, zeros := measure(func(c *train.Train) { c.Optimizer, c.L1 = "ftrl", 50 })
	if l1 > free*0.6 || l2 > free*0.6 || zeros < 5 {
		t.Errorf("size %v without a penalty, %v with L1 and %v with L2; FTRL left %d zeros", free, l1, l2, zeros)
	}
}

func TestALiveRateScalesTheStepsOfEveryOptimizer(t *testing.T) {
	t.Parallel()
	data := table(t, "binary", 500, 1)
	for _, optimizer := range optimizers {
		for _, mode := range []string{"async", "sync"} {
			r, rate := newTrial(t, data), 0.02
			c := &r.Config.Train
			c.Optimizer, c.Mode, c.Schedule, c.Epochs, c.LearningRate = optimizer, mode, "constant", 3, rate
			r.Config.Data.Validation = []string{data}
			r.LearningRate = func() float64 { return rate }
			r.Observer.Epoch = func(e train.Epoch) { rate = []float64{1e-12, 0.02, 0}[e.Number-1] }
			r.run(t)
			loss := func(epoch int) float64 { return r.epochs[epoch].HeldOut["log_loss"] }
			if math.Abs(loss(1)-loss(0)) > 1e-6 || loss(2) > loss(1)-0.01 {
				t.Errorf("%s, %s: losses %v, %v and %v: only the second epoch should stand still",
					optimizer, mode, loss(0), loss(1), loss(2))
			}
		}
	}
}

func TestAWarmStartAtATinyMultipleKeepsItsWeightsUnderEveryOptimizer(t *testing.T) {
	t.Parallel()
	data := table(t, "binary", 300, 1)
	old := newTrial(t, data)
	old.Config.Data.Test, old.Config.Train.Epochs = []string{data}, 3
	want := old.run(t).Test["log_loss"]
	for _, optimizer := range optimizers {
		r := newTrial(t, data)
		r.Config = old.Config
		r.Config.Train.InitFrom, r.Config.Train.Optimizer, r.Config.Train.L1 = old.Out, optimizer, 0.5
		r.LearningRate = func() float64 { return 1e-12 }
		if got := r.run(t).Test["log_loss"]; math.Abs(got-want) > 1e-5 {
			t.Errorf("%s: the loss went from %v to %v", optimizer, want, got)
		}
	}
}
