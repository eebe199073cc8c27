package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
)

// showProgress gives a share only of a total that is known. With early stopping, the status's total is a limit or a guess.
func showProgress(field func(name, value string), s job.Status) {
	p, t := s.Progress, s.Training
	applied := console.Count(p.ExamplesApplied)
	stopsEarly := func(t *job.Training) bool { return t != nil && t.EarlyStopping }
	switch {
	case slices.ContainsFunc(s.Trials, func(trial job.Trial) bool { return stopsEarly(trial.Training) }):
		field("progress", fmt.Sprintf("%d of %d trials ended; %s examples", endedTrials(s.Trials), len(s.Trials), applied))
	case stopsEarly(t):
		field("progress", fmt.Sprintf("%s; %s examples", describeStopping(t, s.State == "succeeded"), applied))
	case p.ExamplesTotal > 0:
		share := 100 * p.ExamplesApplied / p.ExamplesTotal
		field("progress", fmt.Sprintf("%s of %s examples (%d%%)", applied, console.Count(p.ExamplesTotal), share))
	}
	if i := slices.IndexFunc(s.Trials, func(trial job.Trial) bool { return trial.Best }); i >= 0 {
		field("best trial", fmt.Sprintf("%d, %s", i+1, train.Trial{Params: s.Trials[i].Params}))
		t = s.Trials[i].Training
	}
	if t != nil && t.Data != "" && len(t.Metrics) > 0 {
		figures := fmt.Sprintf("%s, after epoch %d", train.Metrics(t.Metrics), t.BestEpoch)
		if t.HoldOut != "" {
			figures += inParentheses(t.Rows())
		}
		field(t.Data, withNotes(figures, t.MetricNotes))
	}
}

// withNotes puts each note on a line of its own below some metrics, which may be none.
func withNotes(metrics string, notes []string) string {
	return strings.TrimPrefix(strings.Join(append([]string{metrics}, notes...), "\n"), "\n")
}

func endedTrials(trials []job.Trial) (ended int) {
	for _, t := range trials {
		if t.State == "succeeded" || t.State == "failed" {
			ended++
		}
	}
	return ended
}

func describeStopping(t *job.Training, finished bool) string {
	if finished {
		return fmt.Sprintf("ended after epoch %d; the best was %d", t.Epoch, t.BestEpoch)
	}
	best := ""
	if len(t.Metrics) > 0 {
		best = fmt.Sprintf("; the best so far is %d", t.BestEpoch)
	}
	return fmt.Sprintf("epoch %d%s; patience left: %d of %d", t.Epoch, best, t.PatienceLeft, t.Patience)
}

// describeTrial says how far a trial is, or how it ended.
func describeTrial(trial job.Trial) string {
	t := trial.Training
	switch {
	case trial.Error != nil:
		return describeFailure(trial.Error)
	case len(trial.Metrics) > 0 && t != nil && t.Data != "":
		return fmt.Sprintf("%s: %s %s", trial.State, t.Data, train.Metrics(trial.Metrics).Brief())
	case len(trial.Metrics) > 0:
		return fmt.Sprintf("%s: held-out %s", trial.State, train.Metrics(trial.Metrics).Brief())
	case t == nil || t.Epoch == 0:
		return trial.State
	case t.EarlyStopping:
		return trial.State + ": " + describeStopping(t, false)
	}
	return fmt.Sprintf("%s: epoch %d of %d", trial.State, t.Epoch, t.MaxEpochs)
}
