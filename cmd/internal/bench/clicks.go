package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
)

const (
	clickFile, pulseFile = "clicks.csv", "pulse.json"
	clickRows            = 100_000
	// The job is stopped long before this.
	clickEpochs = 100_000
)

func writeClickLog(folder string, seed uint64) error {
	random := rand.New(rand.NewPCG(seed, 0))
	users, ads := rand.NewZipf(random, zipfExponent, 1, 20_000), rand.NewZipf(random, zipfExponent, 1, 2000)
	text := []byte("clicked,user,ad,site,price\n")
	for range clickRows {
		user, ad, price, clicked := users.Uint64(), ads.Uint64(), random.NormFloat64(), 0
		if random.Float64() < sigmoid(float64(user%2+ad%2)-price-2) {
			clicked = 1
		}
		text = fmt.Appendf(text, "%d,u%d,a%d,s%d,%.3f\n", clicked, user, ad, random.IntN(100), price)
	}
	return os.WriteFile(filepath.Join(folder, clickFile), text, 0o666)
}

// pulse is what one coordinator has seen of training, with times that are finer than the status's.
type pulse struct {
	// Rose is when it first saw the count of examples rise.
	Started, Rose time.Time
	EpochEnded    time.Time
	// EpochSeconds is 0 until it has run a whole epoch.
	EpochSeconds float64
}

// readPulse returns the zero value until there is one.
func readPulse(folder string) (p pulse) {
	if text, err := os.ReadFile(filepath.Join(folder, pulseFile)); err != nil || json.Unmarshal(text, &p) != nil {
		return pulse{}
	}
	return p
}

func (p pulse) write(folder string) error {
	text, err := json.Marshal(p)
	if err != nil {
		return err
	}
	path := filepath.Join(folder, pulseFile)
	if err := os.WriteFile(path+".draft", text, 0o666); err != nil {
		return err
	}
	return os.Rename(path+".draft", path)
}

// trainOnClicks is the built-in trainer on the click log in the job's folder.
func trainOnClicks(folder string) job.Program {
	return func(ctx context.Context, c *coordinator.Coordinator) error {
		config := train.Defaults()
		config.Data.Train, config.Data.Label = []string{filepath.Join(folder, clickFile)}, "clicked"
		config.Model.Type, config.Train.Epochs = "fm", clickEpochs
		seen, first := pulse{Started: time.Now()}, int64(-1)
		publish := func() {
			if err := seen.write(folder); err != nil {
				c.Logger().Warn("the pulse cannot be written", zap.Error(err))
			}
		}
		return train.Job{Config: config, Out: folder, Observer: train.Observer{
			Progress: func(p train.Progress) {
				if first < 0 {
					first = p.Applied
				} else if p.Applied > first && seen.Rose.IsZero() {
					seen.Rose = time.Now()
					publish()
				}
			},
			Epoch: func(train.Epoch) {
				if !seen.EpochEnded.IsZero() {
					seen.EpochSeconds = time.Since(seen.EpochEnded).Seconds()
				}
				seen.EpochEnded = time.Now()
				publish()
			},
		}}.Run(ctx, c)
	}
}
