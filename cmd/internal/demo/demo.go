package demo

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/observe/dashboard"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
)

const epochs = 5

// Demo is the job. Its Run method is a job.Program for a local cluster with the settings of [Cluster].
type Demo struct {
	// Folder is the job's folder, which gets the data too.
	Folder   string
	Chaos    bool
	Out      *console.Console
	Observer train.Observer
}

// Cluster returns the settings of the demo's cluster.
func Cluster() job.Config {
	config := job.Defaults()
	// With few slots, few pieces are handed out ahead on any machine: see strikeAt.
	config.Cluster.Servers, config.Cluster.Slots = 2, 1
	return config
}

// Run generates the data unless it is there, trains, and says how that went.
func (d Demo) Run(ctx context.Context, c *coordinator.Coordinator) error {
	trainFile, testFile := filepath.Join(d.Folder, "data", "train.csv"), filepath.Join(d.Folder, "data", "test.csv")
	if err := cmp.Or(WriteTrainingLog(trainFile, TrainRows), writeLog(testFile, testLog())); err != nil {
		return fault.Because(fault.OutputUnwritable, codes.FailedPrecondition, "the click log cannot be written: %v", err)
	}
	j := train.Job{Config: train.Defaults(), Out: d.Folder, Observer: d.Observer}
	j.Config.Data.Train, j.Config.Data.Test, j.Config.Data.Label = []string{trainFile}, []string{testFile}, "clicked"
	j.Config.Model.Type, j.Config.Train.Epochs = "fm", epochs
	if resumed := c.Resumed(); resumed != "" {
		// The data was described at the first start.
		j.Observer.Note = nil
		d.Out.Line("resuming: %s", resumed)
	}
	var result train.Result
	j.Observer.Finished = func(r train.Result) {
		result = r
		d.Observer.Finished(r)
	}
	var havoc *chaos
	if d.Chaos {
		havoc = &chaos{Demo: d, c: c, kept: coordinator.NewKept[int](c, "demo/kills")}
		if err := havoc.attach(ctx, &j); err != nil {
			return err
		}
	}
	if err := j.Run(ctx, c); err != nil {
		return err
	}
	d.Out.Line("to see how it went: %s", dashboard.Command(d.Folder))
	d.Out.Line("")
	d.Out.Line("test AUC %.4f; the best possible, with the generator's own probabilities, is %.4f", result.Test["auc"], bestAUC(testLog()))
	if !d.Chaos {
		d.Out.Line("next: muster eval %s %s --by device, or muster demo --chaos", dashboard.Argument(d.Folder), dashboard.Argument(testFile))
		return nil
	}
	const due = epochs * TrainRows
	d.Out.Line("killed: %s", havoc.toll())
	d.Out.Line("examples due: %d    examples applied: %d", due, result.Examples)
	if result.Examples != due {
		return fmt.Errorf("%d examples were applied, and %d were due", result.Examples, due)
	}
	return nil
}
