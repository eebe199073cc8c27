package cli

import (
	"bytes"
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train"
)

func predictCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "predict DIR FILE...",
		Short: "Score rows with a saved model: CSV on standard output, a row for each input row",
		Example: `  muster predict clicks new.csv > scores.csv
  muster predict clicks new.csv --keep user_id,ad_id
  muster predict clicks new.parquet --output scores.parquet
  cat new.csv | muster predict clicks -`,
	}
	keep := cmd.Flags().StringSlice("keep", nil, "`COLUMNS` to copy in front of the prediction")
	output := cmd.Flags().String("output", "-",
		"write to this `FILE`, whole or not at all: Parquet if it ends in .parquet, and otherwise CSV")
	return scoringCommand(cmd, func(model *train.Predictor, in train.Input) error {
		if in.Options.MaxBadRows > 0 {
			return setting.Invalid("--set: data.max_bad_rows: predict writes a row for each input row, so it skips none")
		}
		write := model.WriteCSV
		if isParquet(*output) {
			write = model.WriteParquet
		}
		err := writeOutput(cmd, *output, in.Paths, func(ctx context.Context, w io.Writer) error { return write(ctx, w, in, *keep...) })
		if err != nil {
			return err
		}
		// The legend comes last, so that a refusal stays one line.
		for _, line := range model.Legend() {
			in.Note(line)
		}
		return nil
	})
}

// forTerminal keeps data as it is, unless it goes to a terminal.
func forTerminal(out io.Writer) io.Writer {
	if console.IsTerminal(out) {
		return &cleanLines{out: out}
	}
	return out
}

// cleanLines holds back the end of a line, so that no character is cut in two.
type cleanLines struct {
	out  io.Writer
	held []byte
}

func (w *cleanLines) Write(p []byte) (int, error) {
	w.held = append(w.held, p...)
	end := bytes.LastIndexByte(w.held, '\n') + 1
	_, err := io.WriteString(w.out, launch.Printable(string(w.held[:end]), "\n"))
	w.held = w.held[end:]
	return len(p), err
}
