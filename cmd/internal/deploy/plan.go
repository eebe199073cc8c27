package deploy

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/cmd/internal/jobfile"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/job"
)

const (
	// exitTime is what a process needs after cluster.grace, to record its status and end.
	exitTime = 10 * time.Second
	// patientJoin outlasts the longest delay before Kubernetes replaces a pod, which is ten minutes.
	patientJoin = 15 * time.Minute
	// followingCrashes is how often a role of a job that follows a stream may crash under Kubernetes.
	followingCrashes = 1000

	// A pod has its ports to itself.
	nodePort, probePort, dashboardPort = 7000, 7080, 7070
	defaultListen                      = "127.0.0.1:7000"

	// A pod is restarted after at least minLivenessFailures probes in a row, which are livenessSeconds apart.
	livenessSeconds, minLivenessFailures = 10, 6

	userName = `\w[\w.@-]*`
)

// plan is what the templates know: a job's checked settings, and a command for each role.
type plan struct {
	Job
	System                      System
	Cluster                     job.Cluster
	Coordinator, Server, Worker node
	MemoryMiB, TmpMiB           int
	Account                     account
	Mounts                      []mount
	// FileText is the job file, where the deployment must carry it.
	FileText string
	// Code has the Python files that it must carry, by name.
	Code map[string]string
}

// node is a role within a plan.
type node struct {
	*plan
	Role    string
	Count   int
	Command []string
}

func (n node) Leads() bool { return n.Role == pb.RoleCoordinator }

func (p *plan) Nodes() []node    { return []node{p.Coordinator, p.Server, p.Worker} }
func (p *plan) Tasks() int       { return 1 + p.Server.Count + p.Worker.Count }
func (p *plan) Starts() int      { return 1 + p.Cluster.MaxRestarts }
func (p *plan) StopSeconds() int { return seconds(p.Cluster.Grace + exitTime) }
func (p *plan) NodePort() int    { return nodePort }
func (p *plan) ProbePort() int   { return probePort }

func (p *plan) MemoryPerCPU() int { return (p.MemoryMiB + max(p.CPUs, 1) - 1) / max(p.CPUs, 1) }

func (p *plan) LivenessSeconds() int { return livenessSeconds }

// LivenessFailures keeps Kubernetes from ending a frozen node before the coordinator would have given it up.
func (p *plan) LivenessFailures() int {
	return max(minLivenessFailures, 1+seconds(2*p.Cluster.LostAfter/livenessSeconds))
}

// WarningSeconds is how long before its time limit a Slurm job is stopped, within the most that Slurm allows.
func (p *plan) WarningSeconds() int { return min(p.StopSeconds(), math.MaxUint16) }

// BackoffLimit counts the crashes in a Job's whole life, which for one that follows a stream has no end.
func (p *plan) BackoffLimit() int {
	stated := p.Cluster.MaxRestarts != job.Defaults().Cluster.MaxRestarts || p.overridden("cluster.max_restarts")
	if p.Settings.Trainer.Data.Follow && !stated {
		return followingCrashes
	}
	return p.Cluster.MaxRestarts
}

// RestartCodes are those after which a node always starts again: the restart code, and a stop from outside.
func (p *plan) RestartCodes() []int {
	return slices.Sorted(slices.Values([]int{p.RestartCode, 130, 143}))
}

// NeedsSecret reports that the flags do not say who may join.
func (p *plan) NeedsSecret() bool {
	a := p.Process.Access
	return a.SecretFile == "" && a.TLSCert == "" && !a.Insecure
}

func newPlan(system System, j Job) (*plan, error) {
	p := &plan{Job: j, System: system, Cluster: j.Settings.Job.Cluster, Code: map[string]string{}}
	if system.Containers() {
		p.preferForContainers()
	}
	if err := cmp.Or(p.checkOptions(), p.readMemory(), p.readVolumes(), p.readTmp(), p.readAccount()); err != nil {
		return nil, err
	}
	file, err := p.jobFile()
	if err != nil {
		return nil, err
	}
	paths, err := p.pathFlags()
	if err != nil {
		return nil, err
	}
	module, err := p.locatePython()
	if err != nil {
		return nil, err
	}
	paths = append(paths, module...)
	access, err := p.accessFlags()
	if err != nil {
		return nil, err
	}
	listen, join, err := p.addresses()
	if err != nil {
		return nil, err
	}
	shared := slices.Concat(access, p.sharedFlags())
	p.Coordinator = p.node(pb.RoleCoordinator, 1, file, listen, paths, p.coordinatorFlags(slices.Concat(paths, shared)), shared)
	p.Server = p.node(pb.RoleServer, p.Cluster.Servers, "", join, p.serverFlags(), shared)
	p.Worker = p.node(pb.RoleWorker, p.Cluster.Workers, "", join, p.ownFlags(setting.Worker), shared)
	return p, checkText(slices.Concat(p.Coordinator.Command, p.Server.Command, p.Worker.Command, []string{p.EnvFrom}))
}

// preferForContainers changes the defaults that do not suit a pod.
func (p *plan) preferForContainers() {
	defaults := job.Defaults().Cluster
	if p.Cluster.JoinTimeout == defaults.JoinTimeout && !p.overridden("cluster.join_timeout") {
		p.Cluster.JoinTimeout = patientJoin
	}
	if !p.overridden("cluster.log_format") {
		p.Cluster.LogFormat = "json"
	}
	// A known port can be forwarded.
	p.Process.Access.Dashboard = cmp.Or(p.Process.Access.Dashboard, fmt.Sprint("127.0.0.1:", dashboardPort))
}

func (p *plan) overridden(key string) bool {
	return slices.ContainsFunc(p.Source.Overrides, func(o jobfile.Override) bool { return o.Key == key })
}

func (p *plan) checkOptions() error {
	switch {
	case p.Name == "" || p.Program == "":
		return setting.Invalid("--name and --program cannot be empty")
	case p.System.Containers() && p.Image == "":
		return setting.Invalid("--image: name a container image that holds muster; the project's Dockerfile builds one")
	case p.System == TFJob && p.RestartCode < 128:
		return setting.Invalid("--restart-exit-code: a TFJob fails for good on a code below 128, such as %d", p.RestartCode)
	case p.System == Systemd && strings.ContainsAny(p.Program, "\"'\\\t"):
		return setting.Invalid("--program: systemd runs no program with a quote, a backslash or a tab in its path")
	case p.System == Systemd && p.Script != "" && strings.ContainsAny(p.Python, "\"'\\\t"):
		return setting.Invalid("--python: systemd runs no program with a quote, a backslash or a tab in its path")
	case (p.UsesPython() || p.Python != "") && strings.Contains(p.Program+p.Python, "="):
		return setting.Invalid("--program and --python: a Python job starts through env, which takes a path with = for a variable")
	case p.CPUs < 0:
		return setting.Invalid("--cpus: must be a number from 1, not %d", p.CPUs)
	}
	envFrom := match("env-from", p.EnvFrom, `/[^*?\[\\]*[^\s*?\[\\]`, "a file's absolute path, with no wildcard or backslash")
	if p.System.Containers() {
		envFrom = match("env-from", p.EnvFrom, objectName, "the name of a Secret")
	}
	return cmp.Or(envFrom,
		match("name", p.Name, `[a-z]([-a-z0-9]{0,38}[a-z0-9])?`, "up to 40 small letters, digits and inner dashes, with a letter first"),
		match("image", p.Image, `[\w][\w.:/@+\[\]-]*`, "an image's name"),
		match("service-account", p.ServiceAccount, objectName, "the name of a ServiceAccount"),
		match("user", p.User, userName, "a user's name"),
	)
}

func (p *plan) readMemory() (err error) {
	p.MemoryMiB, err = mebibytes("memory", p.Memory)
	return err
}

// mebibytes reads a flag's size, and gives 0 for none.
func mebibytes(flag, size string) (int, error) {
	if err := match(flag, size, `[1-9]\d{0,6}[MG]i?`, "a size such as 512M or 4G"); err != nil || size == "" {
		return 0, err
	}
	n, err := strconv.Atoi(strings.TrimRight(size, "MGi"))
	if strings.Contains(size, "G") {
		n <<= 10
	}
	return n, err
}

// addresses returns the coordinator's flag and the others', unless the scheduler's variables stand for them.
func (p *plan) addresses() (listen, join []Flag, err error) {
	switch p.System {
	case TFJob, Slurm:
		return nil, nil, nil
	case Kubernetes:
		port := fmt.Sprint(":", nodePort)
		return []Flag{{"listen", port}}, []Flag{{"join", p.Name + "-coordinator" + port}}, nil
	}
	addr := cmp.Or(p.Process.Listen, defaultListen)
	host, port, _ := net.SplitHostPort(addr)
	switch n, err := strconv.ParseUint(port, 10, 16); {
	case err != nil || n == 0 || host == "" || net.ParseIP(host).IsUnspecified():
		return nil, nil, setting.Invalid("--listen: the other nodes join this address, so it needs a host and a port, which %q lacks", addr)
	case host != "localhost" && !net.ParseIP(host).IsLoopback() && p.NeedsSecret() && p.EnvFrom == "":
		return nil, nil, setting.Invalid("--listen: %s is beyond loopback: give --secret-file, or --insecure to let anyone in", addr)
	}
	return []Flag{{"listen", addr}}, []Flag{{"join", addr}}, nil
}

func (p *plan) node(role string, count int, file string, flags ...[]Flag) node {
	command := p.start(role)
	if file != "" {
		command = append(command, file)
	}
	if p.System != TFJob && p.System != Slurm {
		command = append(command, "--role="+role)
	}
	for _, f := range slices.Concat(flags...) {
		command = append(command, "--"+f.Name+"="+f.Value)
	}
	return node{p, role, count, append(command, p.ScriptFlags...)}
}

// changed is a flag for a value that is not the default.
func changed[T comparable](name string, value, usual T) []Flag {
	if value == usual {
		return nil
	}
	return []Flag{{name, fmt.Sprint(value)}}
}

// keyFlags restates as flags the keys that pass a test and are not at their defaults. Workers and servers read no job file.
func (p *plan) keyFlags(test func(setting.Setting) bool) (flags []Flag) {
	config := p.Settings.Job
	config.Cluster = p.Cluster
	defaults := jobfile.ClusterTable(new(job.Defaults()))
	for i, s := range jobfile.ClusterTable(&config) {
		if s.Key != "" && !s.Broadcast && test(s) {
			flags = append(flags, changed(s.Flag, fmt.Sprint(s.Value()), fmt.Sprint(defaults[i].Value()))...)
		}
	}
	return flags
}

// ownFlags are those of a role which the coordinator does not have.
func (p *plan) ownFlags(role setting.Commands) []Flag {
	keys := p.keyFlags(func(s setting.Setting) bool { return s.For&role != 0 && s.For&setting.Coordinator == 0 })
	return append(keys, p.labelFlags()...)
}

// sharedFlags are given to every role.
func (p *plan) sharedFlags() []Flag {
	flags := p.keyFlags(func(s setting.Setting) bool {
		return s.For&setting.Coordinator != 0 && s.For&(setting.Server|setting.Worker) != 0
	})
	if p.System.Containers() {
		flags = append(flags, Flag{"http", fmt.Sprint(":", probePort)})
	}
	if p.System == Slurm {
		// Each task needs it to tell its role.
		flags = append(flags, Flag{"ps", strconv.Itoa(p.Cluster.Servers)})
	}
	return flags
}

// coordinatorFlags are the user's, less those that the plan gives or that mean nothing to a coordinator.
func (p *plan) coordinatorFlags(others []Flag) []Flag {
	a := p.Process.Access
	own := slices.Concat(
		[]Flag{{"restart-exit-code", strconv.Itoa(p.RestartCode)}},
		changed("dashboard", a.Dashboard, ""), changed("dashboard-token-file", a.DashboardTokenFile, ""),
	)
	if p.System != Slurm && p.System != TFJob {
		own = append(own, Flag{"ps", strconv.Itoa(p.Cluster.Servers)})
	}
	dropped := []string{"listen", "ps", "workers"}
	for _, f := range slices.Concat(others, own) {
		dropped = append(dropped, f.Name)
	}
	for _, s := range jobfile.ClusterTable(&p.Process) {
		if s.For&setting.Coordinator == 0 {
			dropped = append(dropped, s.Flag)
		}
	}
	return append(slices.DeleteFunc(slices.Clone(p.Flags), func(f Flag) bool { return slices.Contains(dropped, f.Name) }), own...)
}

func (p *plan) serverFlags() []Flag {
	if p.System == Kubernetes {
		return append([]Flag{{"listen", fmt.Sprint(":", nodePort)}}, p.ownFlags(setting.Server)...)
	}
	return p.ownFlags(setting.Server)
}

func (p *plan) labelFlags() (flags []Flag) {
	for _, key := range slices.Sorted(maps.Keys(p.Process.NodeLabels)) {
		label := key + "=" + p.Process.NodeLabels[key]
		if strings.Count(label, "=") > 1 {
			// The flag reads such a value as CSV.
			label = `"` + strings.ReplaceAll(label, `"`, `""`) + `"`
		}
		flags = append(flags, Flag{"node-label", label})
	}
	return flags
}
