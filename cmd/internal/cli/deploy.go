package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/cmd/internal/deploy"
	"github.com/muster/muster/internal/launch/discovery"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/observe/dashboard"
)

const podOptions = "image volume env-from service-account cpus memory tmp-size tmp-class"

// deployment is one system's command.
type deployment struct {
	system         deploy.System
	short, example string
	// flags names those of job.Config that only this system has, and options names those of deploy.Options.
	flags, options string
}

var deployments = []deployment{
	{
		deploy.Kubernetes, "Print a Service and a Job for each role",
		"  muster deploy kubernetes job.yaml --image example.com/muster:1 --volume shared:/data --workers 8 | kubectl apply -f -",
		"", podOptions,
	},
	{
		deploy.TFJob, "Print a TFJob for Kubeflow's training operator",
		"  muster deploy tfjob --train s3://logs/clicks/ --label clicked --out s3://jobs/clicks " +
			"--image example.com/muster:1 --env-from aws",
		"", podOptions,
	},
	{
		deploy.Slurm, "Print a batch script",
		"  muster deploy slurm job.yaml --workers 8 --cpus 4 | sbatch --time=120", "http", "cpus memory",
	},
	{
		deploy.Systemd, "Print a target and a service for each role",
		"  muster deploy systemd job.yaml --name clicks --user muster --write /etc/systemd/system",
		"listen http", "user env-from cpus memory",
	},
	{
		deploy.Supervisord, "Print a group of programs",
		"  muster deploy supervisord job.yaml --name clicks --user muster --write /etc/supervisor/conf.d", "listen http", "user",
	},
}

func deployCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "deploy kubernetes|tfjob|slurm|systemd|supervisord|serve",
		Short: "Print what a scheduler needs to run and restart a job, or to serve its model",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return setting.Invalid("name a system: kubernetes, tfjob, slurm, systemd or supervisord; or serve, for a model")
		},
		Example: deployments[0].example + "\n" + deployments[2].example,
	}
	for _, d := range deployments {
		cmd.AddCommand(d.command())
	}
	cmd.AddCommand(deployServeCommand())
	return cmd
}

func (d deployment) command() *cobra.Command {
	use := string(d.system) + " [JOB.yaml | PROGRAM.py [-- ITS FLAGS]]"
	cmd := &cobra.Command{Use: use, Short: d.short, Example: d.example, Args: deployArguments}
	options, own := d.addOptions(cmd)
	folder := cmd.Flags().String("write", "", "write the files into `DIR`, and print their paths")
	flags := addJobFlags(cmd, flagsFor(setting.Deploy, strings.Fields(d.flags)...))
	cmd.Flags().StringArray("try", nil, tryUsage)
	cmd.Flags().Lookup("workers").Usage = "the number of workers"
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		j, err := deployedJob(flags, args, append(own, "write"))
		if err != nil {
			return err
		}
		if j.Options, err = d.complete(*options); err != nil {
			return err
		}
		if j.Python, err = d.interpreter(j, *options); err != nil {
			return err
		}
		if err := checkAccess(j); err != nil {
			return err
		}
		files, err := deploy.Render(d.system, j)
		if err != nil {
			return err
		}
		return emit(cmd.OutOrStdout(), files, *folder)
	}
	return cmd
}

// addOptions returns what the system's own flags set, and their names.
func (d deployment) addOptions(cmd *cobra.Command) (*deploy.Options, []string) {
	o, all := new(deploy.Options), pflag.NewFlagSet("", pflag.ContinueOnError)
	program, envFrom := "this one", "a `FILE` of variables for every node, such as AWS settings"
	python := "the one that muster uses here"
	if d.system.Containers() {
		python = "the image's"
		program, envFrom = "muster, on the image's PATH", "a `SECRET` whose keys become variables of every pod, such as AWS settings"
	}
	all.StringVar(&o.Name, "name", "muster", "the job's `NAME`, with which the names of its parts begin")
	all.StringVar(&o.Program, "program", "", "the `PATH` of muster where the nodes run (default "+program+")")
	all.StringVar(&o.Python, "python", "", "the `PATH` of Python where the nodes run, for a module or a program (default "+python+")")
	all.StringVar(&o.Image, "image", "", "the container `IMAGE`")
	all.StringArrayVar(&o.Volumes, "volume", nil, "mount a PersistentVolumeClaim in every pod, as `CLAIM:PATH`; may be repeated")
	all.StringVar(&o.EnvFrom, "env-from", "", envFrom)
	all.StringVar(&o.ServiceAccount, "service-account", "", "the pods' ServiceAccount, by `NAME`")
	all.StringVar(&o.User, "user", "", "the `USER` that the nodes run as (default you)")
	all.IntVar(&o.CPUs, "cpus", 0, "the cores of each node")
	all.StringVar(&o.Memory, "memory", "", "the memory of each node, a `SIZE` such as 4G")
	all.StringVar(&o.TmpSize, "tmp-size", "", "the room that each pod asks for in /tmp, where decoded rows lie, a `SIZE` (default 4G)")
	all.StringVar(&o.TmpClass, "tmp-class", "", "give each pod a volume of its own for /tmp, from the StorageClass of this `NAME`")
	names := strings.Fields("name program python " + d.options)
	for _, name := range names {
		cmd.Flags().AddFlag(all.Lookup(name))
	}
	return o, names
}

// complete fills in the defaults that come from this machine.
func (d deployment) complete(o deploy.Options) (_ deploy.Options, err error) {
	if d.system.Containers() {
		o.Program = cmp.Or(o.Program, "muster")
		return o, nil
	}
	if self, unknown := user.Current(); unknown == nil && d.system != deploy.Slurm {
		o.User = cmp.Or(o.User, self.Username)
	}
	if o.Program == "" {
		o.Program, err = os.Executable()
	}
	for _, path := range []*string{&o.Program, &o.EnvFrom} {
		if err == nil && *path != "" {
			*path, err = filepath.Abs(*path)
		}
	}
	return o, err
}

// deployedJob checks the job as muster run would, so that a mistake shows here and not in a queue.
func deployedJob(flags clusterFlags, args, options []string) (j deploy.Job, err error) {
	if namesScript(args) {
		j, err = scriptJob(flags, args, options)
	} else {
		j, err = trainingJob(flags, args)
	}
	if err != nil {
		return j, err
	}
	j.Process = *flags.config
	if len(j.Settings.Sweep.Try) > 0 {
		j.Settings.Job.Out = cmp.Or(j.Settings.Job.Out, sweepFolder)
	}
	j.Settings.Job.Out = cmp.Or(j.Settings.Job.Out, runFolder)
	j.RestartCode = restartCode(j.Settings.Job.Cluster.RestartExitCode)
	flags.cmd.Flags().Visit(func(f *pflag.Flag) {
		values := []string{f.Value.String()}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			if !slices.Contains(options, f.Name) {
				j.Flags = append(j.Flags, deploy.Flag{Name: f.Name, Value: value})
			}
		}
	})
	return j, nil
}

func trainingJob(flags clusterFlags, args []string) (j deploy.Job, err error) {
	if j.Source, err = flags.source(args); err != nil {
		return j, err
	}
	start, err := j.Source.Read()
	if err == nil {
		j.Settings = start.Settings
	}
	return j, err
}

// checkAccess reads no file and no variable, as those are the cluster's.
func checkAccess(j deploy.Job) error {
	config, page := j.Settings.Job, j.Process.Access.Dashboard
	config.Access = j.Process.Access
	config.Access.Dashboard = "off"
	if err := config.Validate(); err != nil || page == "off" {
		return err
	}
	loopback, err := dashboard.Access{Addr: page}.Loopback()
	if err == nil && !loopback && config.Access.DashboardTokenFile == "" && j.EnvFrom == "" {
		return setting.Invalid("--dashboard: %s is beyond loopback, so it needs a token: "+
			"give --dashboard-token-file, or MUSTER_DASHBOARD_TOKEN by --env-from", page)
	}
	return err
}

// restartCode is the one that a coordinator started here would have. Loading the job has checked it.
func restartCode(set *int) int {
	_, text := discovery.RestartCode(set)
	code, _ := strconv.Atoi(text)
	return code
}

// emit prints the files, or else writes them into a folder.
func emit(out io.Writer, files []deploy.File, folder string) error {
	if folder != "" {
		paths, err := deploy.Write(folder, files)
		if err == nil {
			_, err = fmt.Fprintln(out, strings.Join(paths, "\n"))
		}
		return err
	}
	var texts []string
	for _, file := range files {
		if len(files) > 1 {
			file.Text = fmt.Sprintf("# ==> %s <==\n%s\n", file.Name, file.Text)
		}
		texts = append(texts, file.Text)
	}
	_, err := io.WriteString(out, strings.Join(texts, ""))
	return err
}
