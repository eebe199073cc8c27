package cli

import (
	"context"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster/muster/train"
)

func recommendCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recommend DIR FILE...",
		Short: "Give the best items for each user in FILE: CSV on standard output, with the user, rank, item and score",
		Example: `  muster recommend shop users.csv --top 10 > top.csv
  muster recommend shop users.csv --exclude purchases.csv`,
	}
	top := cmd.Flags().Int("top", 20, "give each user `N` items")
	exclude := addExcludeFlag(cmd)
	output := cmd.Flags().String("output", "-",
		"write to this `FILE`, whole or not at all: Parquet if it ends in .parquet, and otherwise CSV")
	return scoringCommand(cmd, func(model *train.Predictor, in train.Input) error {
		recommender, err := model.Recommender(cmd.Context(), in.Options.User)
		if err != nil {
			return err
		}
		in.Exclude = *exclude
		return writeOutput(cmd, *output, slices.Concat(in.Paths, in.Exclude), func(ctx context.Context, w io.Writer) error {
			if isParquet(*output) {
				return recommender.WriteParquet(ctx, w, in, *top)
			}
			return recommender.WriteCSV(ctx, w, in, *top)
		})
	})
}
