package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train"
)

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export DIR [FILE...] --vectors COLUMN",
		Short: "Write a column's values with their vectors: CSV on standard output. With FILE, those of the users in it",
		Example: `  muster export shop --vectors item_id > items.csv
  muster export shop --vectors item_id --output items.parquet
  muster export shop today.csv --vectors user_id > users.csv`,
		Args: arguments("DIR", "[FILE]..."),
	}
	column := cmd.Flags().String("vectors", "", "the `COLUMN` whose vectors are wanted")
	output := cmd.Flags().String("output", "-",
		"write to this `FILE`, whole or not at all: Parquet if it ends in .parquet, and otherwise CSV")
	cmd.Flags().StringArray("set", nil, "say how to read FILE, as `data.KEY=VALUE`; may be repeated")
	addVersionFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *column == "" {
			return setting.Invalid("--vectors: name the column whose vectors are wanted")
		}
		return writeOutput(cmd, *output, args[1:], func(ctx context.Context, w io.Writer) error {
			vectors, err := readVectors(ctx, cmd, args[0], args[1:], *column)
			if err != nil {
				return err
			}
			if isParquet(*output) {
				return vectors.WriteParquet(w)
			}
			return vectors.WriteCSV(w)
		})
	}
	return cmd
}

// readVectors returns the vectors of the values that the model in dir keeps of a column, or with files, those of the users in them.
func readVectors(ctx context.Context, cmd *cobra.Command, dir string, files []string, column string) (*train.Vectors, error) {
	if len(files) == 0 && cmd.Flags().Changed("set") {
		return nil, setting.Invalid("--set: there is no FILE to read, so it would have no effect")
	}
	options, err := scoringOptions(cmd)
	if err != nil {
		return nil, err
	}
	model, err := loadModel(ctx, cmd, dir)
	if err != nil {
		return nil, err
	}
	defer model.Close()
	if len(files) == 0 {
		return model.Vectors(ctx, column)
	}
	recommender, err := model.Recommender(ctx, column)
	if err != nil {
		return nil, err
	}
	note := func(line string) { console.New(cmd.ErrOrStderr()).Line("%s", line) }
	return recommender.UserVectors(ctx, train.Input{Paths: files, Options: options, Note: note})
}
