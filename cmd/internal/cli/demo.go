package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/cmd/internal/demo"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/job"
)

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "demo", Short: "Train on a generated click log, in a few seconds", Args: arguments(),
		Example: "  muster demo\n  muster demo --chaos",
	}
	chaos := cmd.Flags().Bool("chaos", false, "kill a worker, a server and the coordinator on the way")
	folder := cmd.Flags().String("out", "", "the job's folder, a `DIR` (default a new temporary one)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if storage.Remote(*folder) {
			return setting.Invalid("--out: the demo writes its data to the job's folder, which must be one of the file system, not %q", *folder)
		}
		out := console.New(cmd.OutOrStdout())
		defer out.EndProgress()
		config, inherited := job.Inherited()
		if !inherited {
			config = demo.Cluster()
			if config.Out = *folder; config.Out == "" {
				if config.Out, err = os.MkdirTemp("", "muster-demo-"); err != nil {
					return err
				}
			}
			out.Line("training on a generated click log in %s, with a coordinator, %d workers and %d parameter servers",
				config.Out, config.Cluster.Workers, config.Cluster.Servers)
			announceDashboard(out)
		}
		code := job.Run(config, demo.Demo{Folder: config.Out, Chaos: *chaos, Out: out, Observer: narrate(out)}.Run)
		// A demo that succeeds has offered it among its own last lines.
		if !inherited && code != 0 {
			offerDashboard(out, config.Out, code)
		}
		return exit(code)
	}
	return cmd
}
