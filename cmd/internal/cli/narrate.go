package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/cmd/internal/jobfile"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
)

// narrate tells a person how training goes.
func narrate(out *console.Console) train.Observer {
	var explained []string
	return train.Observer{
		Note: func(line string) { out.Line("%s", line) },
		Progress: func(p train.Progress) {
			// With early stopping the end is not known, so the bar is the epoch's.
			if p.EarlyStopping {
				out.Progress(fmt.Sprint("epoch ", p.Epoch), max(p.Applied-int64(p.Epoch-1)*p.EpochRows, 0), p.EpochRows)
			} else {
				out.Progress(fmt.Sprintf("epoch %d of %d", p.Epoch, p.Epochs), p.Applied, p.Total)
			}
		},
		Epoch: func(e train.Epoch) {
			out.Line("%s", describeEpoch(e))
			// Every epoch has the same rows, so their notes are given once.
			if !slices.Equal(explained, e.HeldOutNotes) {
				explained = e.HeldOutNotes
				showNotes(out, "held-out", explained)
			}
		},
		Stream: narrateStream(out),
		Finished: func(r train.Result) {
			out.EndProgress()
			out.Line("epochs: %d, examples applied: %s", r.Epochs, console.Count(r.Examples))
			if r.HeldOut != nil {
				out.Line("held-out %s, after epoch %d%s", r.HeldOut, r.BestEpoch, inParentheses(r.HeldOutRows))
				showNotes(out, "held-out", r.HeldOutNotes)
			}
			if len(r.Test) > 0 {
				out.Line("test %s", r.Test)
			}
			showNotes(out, "test", r.TestNotes)
			out.Line("the model is in %s", r.Model)
		},
	}
}

// inParentheses returns a remark to append to some text, unless it is empty.
func inParentheses(remark string) string {
	if remark == "" {
		return ""
	}
	return " (" + remark + ")"
}

// showNotes explains the metrics of some data.
func showNotes(out *console.Console, data string, notes []string) {
	for _, note := range notes {
		out.Line("%s: %s", data, note)
	}
}

func describeEpoch(e train.Epoch) string {
	var parts []string
	if e.Loss != 0 {
		parts = append(parts, fmt.Sprintf("training loss %.4f", e.Loss))
	}
	if e.HeldOut != nil {
		parts = append(parts, "held-out "+e.HeldOut.Brief())
	}
	if e.Best {
		parts = append(parts, "best so far")
	}
	parts = append(parts, e.Elapsed.Round(time.Millisecond).String())
	return fmt.Sprintf("epoch %d: %s", e.Number, strings.Join(parts, "; "))
}

func narratedSweep(j train.Job, settings jobfile.Settings, out *console.Console) train.Sweep {
	trials := settings.Trials()
	return train.Sweep{
		Job: j, Trials: trials, Parallel: settings.Sweep.Parallel,
		Ended: func(o train.Outcome) {
			result := "held-out " + o.HeldOut.Brief()
			if o.Failure != nil {
				result = describeFailure(o.Failure)
			}
			out.Line("trial %d of %d, %s: %s", o.Index+1, len(trials), trials[o.Index], result)
		},
		Ranked: func(ranking []train.Outcome) {
			rows := [][]string{{"rank", "trial", "settings", "epochs", "held-out" + inParentheses(ranking[0].HeldOutRows)}}
			for i, o := range ranking {
				trial := trials[o.Index].String()
				row := []string{strconv.Itoa(i + 1), strconv.Itoa(o.Index + 1), trial, strconv.Itoa(o.Epochs), o.HeldOut.String()}
				if o.Failure != nil {
					row[0], row[3], row[4] = "-", "-", "failed: "+o.Failure.Reason
				}
				rows = append(rows, row)
			}
			out.Line("")
			out.Table("", rows)
			if best := ranking[0]; best.Failure == nil {
				out.Line("")
				out.Line("best: %s", trials[best.Index])
			}
		},
	}
}

func describeFailure(f *job.Failure) string {
	first, _, _ := strings.Cut(f.Message, "\n")
	return fmt.Sprintf("failed (%s): %s", f.Reason, first)
}
