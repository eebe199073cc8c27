package cli

import (
	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/job"
)

const nodeFlags = "join listen node-label join-timeout log-level kernels " + accessFlags

// Worker returns the command that runs a coordinator's closures.
func Worker() *cobra.Command {
	return nodeCommand(fault.Worker, nodeFlags+" slots cache-bytes", &cobra.Command{
		Use:     "worker --join HOST:PORT",
		Short:   "Run the closures of the coordinator at HOST:PORT. Workers may come and go while the job runs.",
		Example: "  worker --join 10.0.0.1:7000 --node-label zone=a",
	})
}

// Server returns the command that holds parameters.
func Server() *cobra.Command {
	return nodeCommand(fault.Server, nodeFlags+" grace lost-after", &cobra.Command{
		Use:     "ps --join HOST:PORT",
		Short:   "Hold parameters for the coordinator at HOST:PORT. It must see the job's folder at the coordinator's path.",
		Example: "  ps --join 10.0.0.1:7000 --listen 10.0.0.2:7001",
	})
}

func nodeCommand(role, flagNames string, cmd *cobra.Command) *cobra.Command {
	config := addClusterFlags(cmd, flagNames)
	cmd.Args = arguments()
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := readEnvironment(cmd, flagNames); err != nil {
			return err
		}
		config.Role = role
		return exit(job.Run(*config, nil))
	}
	return cmd
}
