// Twotower trains a retrieval model of its own with Muster's readers, passes, metrics,
// checkpoints and export, and then recommends films with it.
//
//	go run ./examples/twotower [--out DIR] [--workers N]
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
	"github.com/muster/muster/train/nn"
)

const users, films, genres, width = 200, 300, 5, 16

var ratingRows = 30_000

// tower turns some of a row's columns into a vector.
type tower struct {
	input   *nn.Concat
	layers  *nn.MLP
	vectors []float32
	grad    []float32
}

// towers scores a user and a film by the inner product of their vectors.
type towers struct {
	table      *nn.Parameter
	user, film tower
	scores     []float32
}

func init() {
	train.RegisterModel("twotower", func(shape nn.Shape) (nn.Network, error) {
		user, film, genre := slices.Index(shape.Fields, "user"), slices.Index(shape.Fields, "film"), slices.Index(shape.Fields, "genre")
		if min(user, film, genre) < 0 || shape.Outputs != 1 {
			return nil, errors.New("twotower needs the columns user, film and genre, and a binary label")
		}
		table := nn.NewTable("embedding", shape.Dim, 0.1)
		table.L2 = 0.03
		newTower := func(name string, fields ...int) tower {
			input := nn.NewConcat(table, fields, 0)
			layers := nn.NewMLP(name, input.Width(), 64, width)
			for _, p := range layers.Parameters() {
				p.Rate = 0.2 // Every example moves these, and few move any one embedding.
			}
			return tower{input: input, layers: layers}
		}
		return &towers{table: table, user: newTower("user", user), film: newTower("film", film, genre)}, nil
	})
}

func (t *towers) Parameters() []*nn.Parameter {
	return slices.Concat([]*nn.Parameter{t.table}, t.user.layers.Parameters(), t.film.layers.Parameters())
}

func (t *towers) Forward(b *nn.Batch) []float32 {
	t.user.vectors = t.user.layers.Forward(t.user.input.Forward(b))
	t.film.vectors = t.film.layers.Forward(t.film.input.Forward(b))
	t.scores = t.scores[:0]
	for i := range b.Len() {
		t.scores = append(t.scores, dot(t.user.vectors[i*width:], t.film.vectors[i*width:]))
	}
	return t.scores
}

func (t *towers) Backward(b *nn.Batch, grad []float32) {
	t.user.backward(b, grad, t.film.vectors)
	t.film.backward(b, grad, t.user.vectors)
}

func (t *tower) backward(b *nn.Batch, grad, other []float32) {
	t.grad = t.grad[:0]
	for i, x := range other {
		t.grad = append(t.grad, grad[i/width]*x)
	}
	t.input.Backward(b, t.layers.BackwardToInput(t.grad))
}

func dot(a, b []float32) (sum float32) {
	for i := range width {
		sum += a[i] * b[i]
	}
	return sum
}

// generate writes ratings in which each user mostly likes one genre.
func generate(path string, rows int) error {
	random, text := rand.New(rand.NewPCG(1, uint64(rows))), []byte("user,film,genre,liked\n")
	for range rows {
		user, film, chance := random.IntN(users), random.IntN(films), 0.1
		if user%genres == film%genres {
			chance = 0.9
		}
		text = fmt.Appendf(text, "%d,%d,g%d,%t\n", user, film, film%genres, random.Float64() < chance)
	}
	return os.WriteFile(path, text, 0o666)
}

// recommend runs the film tower once for the catalogue, and then needs only an inner product for each film.
func recommend(ctx context.Context, dir string, user, count int) ([]int, error) {
	model, err := train.Load(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer model.Close()
	columns, catalogue, ranked := []string{"user", "film", "genre"}, [][]string{}, []int{}
	for film := range films {
		catalogue, ranked = append(catalogue, []string{"", strconv.Itoa(film), fmt.Sprint("g", film%genres)}), append(ranked, film)
	}
	var index, query []float32
	asked := [][]string{{strconv.Itoa(user), "", ""}}
	if err := errors.Join(
		model.Forward(columns, catalogue, func(n nn.Network) { index = slices.Clone(n.(*towers).film.vectors) }),
		model.Forward(columns, asked, func(n nn.Network) { query = slices.Clone(n.(*towers).user.vectors) }),
	); err != nil {
		return nil, err
	}
	slices.SortFunc(ranked, func(a, b int) int { return cmp.Compare(dot(query, index[b*width:]), dot(query, index[a*width:])) })
	return ranked[:count], nil
}

func program(ctx context.Context, c *coordinator.Coordinator) error {
	out := job.Folder(ctx)
	ratings, test := filepath.Join(out, "ratings.csv"), filepath.Join(out, "test.csv")
	if err := errors.Join(generate(ratings, ratingRows), generate(test, ratingRows/6)); err != nil {
		return err
	}
	config := train.Defaults()
	config.Data.Train, config.Data.Test = []string{ratings}, []string{test}
	config.Data.Label, config.Data.Categorical = "liked", []string{"user", "film"}
	config.Model.Type, config.Model.Dim = "twotower", 16
	// Towers find one taste after another, with pauses that early stopping would take for the end.
	config.Train.Epochs = 12
	observer := train.Observer{Finished: func(r train.Result) { fmt.Println("test:", r.Test) }}
	if err := (train.Job{Config: config, Observer: observer}).Run(ctx, c); err != nil {
		return err
	}
	best, err := recommend(ctx, out, 3, 10)
	if err == nil {
		fmt.Println("films for user 3:", best)
	}
	return err
}

func main() {
	config := job.Defaults()
	config.Out = "twotower-job"
	config.Main(program)
}
