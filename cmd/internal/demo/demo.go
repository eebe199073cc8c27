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

type demo struct {
	folder   string
	chaos    bool
	out      *console.Console
	observer train.Observer
}

// Program returns the demo's job, for a local cluster with the settings of [Cluster]. The job's folder gets the data too.
func Program(folder string, chaos bool, out *console.Console, observer train.Observer) job.Program {
	return demo{folder, chaos, out, observer}.run
}

// Cluster returns the settings of the demo's cluster.
func Cluster() job.Config {
	config := job.Defaults()
	// One slot keeps the number of pieces in flight the same on any machine, which killAt relies on.
	config.Cluster.Servers, config.Cluster.Slots = 2, 1
	return config
}

// run generates the data unless it is there, trains, and says how that went.
func (d demo) run(ctx context.Context, c *coordinator.Coordinator) error {
	trainFile, testFile := filepath.Join(d.folder, "data", "train.csv"), filepath.Join(d.folder, "data", "test.csv")
	if err := cmp.Or(WriteTrainingLog(trainFile, TrainRows), writeLog(testFile, testLog())); err != nil {
		return fault.Because(fault.OutputUnwritable, codes.FailedPrecondition, "the click log cannot be written: %v", err)
	}
	j := train.Job{Config: train.Defaults(), Out: d.folder, Observer: d.observer}
	j.Config.Data.Train, j.Config.Data.Test, j.Config.Data.Label = []string{trainFile}, []string{testFile}, "clicked"
	j.Config.Model.Type, j.Config.Train.Epochs = "fm", epochs
	if resumed := c.Resumed(); resumed != "" {
		// The data was described at the first start.
		j.Observer.Note = nil
		d.out.Line("resuming: %s", resumed)
	}
	var result train.Result
	j.Observer.Finished = func(r train.Result) {
		result = r
		d.observer.Finished(r)
	}
	var killer *chaos
	if d.chaos {
		killer = &chaos{demo: d, c: c, kept: coordinator.NewKept[int](c, "demo/kills")}
		if err := killer.attach(ctx, &j); err != nil {
			return err
		}
	}
	if err := j.Run(ctx, c); err != nil {
		return err
	}
	d.out.Line("to see how it went: %s", dashboard.Command(d.folder))
	d.out.Line("")
	d.out.Line("test AUC %.4f; the best possible, with the generator's own probabilities, is %.4f",
		result.Test["auc"], aucOf(testLog()))
	if !d.chaos {
		d.out.Line("next: muster eval %s %s --by device, or muster demo --chaos",
			dashboard.Argument(d.folder), dashboard.Argument(testFile))
		return nil
	}
	const due = epochs * TrainRows
	d.out.Line("killed: %s", killer.killed())
	d.out.Line("examples due: %d    examples applied: %d", due, result.Examples)
	if result.Examples != due {
		return fmt.Errorf("%d examples were applied, and %d were due", result.Examples, due)
	}
	return nil
}
