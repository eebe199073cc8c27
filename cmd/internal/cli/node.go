package cli

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/job"
)

// Worker returns the command that runs a coordinator's closures.
func Worker() *cobra.Command {
	return nodeCommand(pb.RoleWorker, setting.Worker, &cobra.Command{
		Use:     "worker --join HOST:PORT",
		Short:   "Run the closures of the coordinator at HOST:PORT. Workers may come and go while the job runs.",
		Example: "  worker --join 10.0.0.1:7000 --node-label zone=a",
	})
}

// Server returns the command that holds parameters.
func Server() *cobra.Command {
	return nodeCommand(pb.RoleServer, setting.Server, &cobra.Command{
		Use:     "ps --join HOST:PORT",
		Short:   "Hold parameters for the coordinator at HOST:PORT. It must see the job's folder at the coordinator's path.",
		Example: "  ps --join 10.0.0.1:7000 --listen 10.0.0.2:7001",
	})
}

func nodeCommand(role string, command setting.Commands, cmd *cobra.Command) *cobra.Command {
	flags := addClusterFlags(cmd, flagsFor(command))
	cmd.Args = arguments()
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := flags.readEnvironment(); err != nil {
			return err
		}
		if err := placeNode(flags.config, role); err != nil {
			return err
		}
		return exit(job.Run(*flags.config, nil))
	}
	return cmd
}

// placeNode takes the role from TF_CONFIG, which names one for each task. Slurm only counts its tasks.
func placeNode(config *job.Config, role string) error {
	if config.Join == "" && os.Getenv("TF_CONFIG") != "" {
		if err := config.FromScheduler(); err != nil {
			return err
		}
	}
	if config.Role == pb.RoleCoordinator {
		return setting.Invalid("TF_CONFIG: this task is the coordinator, as the chief is, or else worker 0: give it the command muster run")
	}
	config.Role = cmp.Or(config.Role, role)
	return config.FromScheduler()
}
