package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/job"
)

const scalePatience = time.Hour

func scaleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "scale DIR", Short: "Resize a local job while it runs, and wait for its partitions to move", Args: arguments("DIR"),
		Example: "  muster scale clicks --workers 8 --ps 4",
	}
	workers := cmd.Flags().Int("workers", 0, "the number of workers (default as it is)")
	servers := cmd.Flags().Int("ps", 0, "the number of parameter servers (default as it is)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for name, count := range map[string]int{"workers": *workers, "ps": *servers} {
			if cmd.Flags().Changed(name) && count < 1 {
				return setting.Invalid("--%s: must be at least 1, not %d", name, count)
			}
		}
		if *workers+*servers == 0 {
			return setting.Invalid("give --workers, --ps or both")
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), scalePatience)
		defer cancel()
		if err := job.Scale(ctx, args[0], *workers, *servers); errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("the job in %s is not of that size after %v: see muster status", args[0], scalePatience)
		} else if err != nil {
			return err
		}
		status, err := job.ReadStatus(args[0])
		showNodes(console.New(cmd.OutOrStdout()), status.Nodes)
		return err
	}
	return cmd
}
