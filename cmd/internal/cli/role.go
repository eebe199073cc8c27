package cli

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/muster/muster/cmd/internal/jobfile"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/job"
)

// leads reports whether a role runs the job's program, or supervises one that does.
func leads(role string) bool { return role == "" || role == pb.RoleCoordinator }

// place gives a job's settings this process's role and addresses: from its flags, or else from its scheduler.
func (l launcher) place(config, flags job.Config) (job.Config, error) {
	config.Role, config.Listen, config.Join = flags.Role, flags.Listen, flags.Join
	config.NodeLabels, config.Access = flags.NodeLabels, flags.Access
	err := config.FromScheduler()
	if err == nil && config.Role == "" && l.role != "" {
		config.Role = l.role
		err = config.FromScheduler()
	}
	return config, err
}

// prepare returns the settings of a process that no supervisor has started, and adds to src what its scheduler says.
func (l launcher) prepare(src jobfile.Source) (job.Config, *jobfile.Start, error) {
	flags := src.Flags
	// The role decides how the job file is read. Under Slurm the file's cluster.ps then tells servers from workers.
	blank := job.Defaults()
	blank.Cluster.Servers = 0
	first, err := l.place(blank, flags)
	if err != nil {
		return job.Config{}, nil, err
	}
	if n := first.Cluster.Servers; n > 0 {
		src.Overrides = slices.Insert(src.Overrides, 0, jobfile.Override{Flag: "TF_CONFIG", Key: "cluster.ps", Value: strconv.Itoa(n)})
	}
	start, err := l.load(src, first.Role)
	settings := start.Settings.Job
	if !leads(first.Role) && err != nil {
		// Only the coordinator needs a whole job.
		err = nil
		if settings.Validate() != nil {
			settings.Cluster, settings.Checkpoint, settings.Scheduling = flags.Cluster, flags.Checkpoint, flags.Scheduling
			settings.Cluster.Replicas = 1
		}
	}
	config, misplaced := l.place(settings, flags)
	config.Cluster.Servers = settings.Cluster.Servers
	return config, start, cmp.Or(err, misplaced)
}

func (l launcher) load(src jobfile.Source, role string) (start *jobfile.Start, err error) {
	if role == pb.RoleCoordinator {
		start, err = src.LoadUnsupervised(l.fallback)
	} else {
		start, err = src.Load(l.fallback)
	}
	if err == nil && l.sweeps && len(start.Settings.Sweep.Try) == 0 {
		err = setting.Invalid("say what to try, with --try KEY=V1,V2,... or with sweep.try in a job file")
	}
	return start, err
}
