package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/job"
)

func stopCommand() *cobra.Command {
	return &cobra.Command{
		Use: "stop DIR", Short: "Have a job take a checkpoint and exit, and wait for that", Args: arguments("DIR"),
		Example: "  muster stop clicks",
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), stopPatience)
			defer cancel()
			if err := job.Stop(ctx, args[0]); errors.Is(err, context.DeadlineExceeded) {
				return fmt.Errorf("the job in %s has not stopped after %v: see muster status", args[0], stopPatience)
			} else if err != nil {
				return err
			}
			status, err := job.ReadStatus(args[0])
			out := console.New(cmd.OutOrStdout())
			if status.State == "stopped" {
				out.Line("stopped; the job's own command resumes it")
			} else if err == nil {
				out.Line("nothing to stop: the job has %s", status.State)
			}
			return err
		},
	}
}

const stopPatience = 10 * time.Minute
