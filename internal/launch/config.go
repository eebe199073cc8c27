package launch

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/internal/coord"
	"github.com/muster/muster/internal/coord/sched"
	"github.com/muster/muster/internal/launch/discovery"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/params/client"
	"github.com/muster/muster/internal/pb"
)

// Config says which role to play, and how. [Config.Settings] declares its fields, and gives their meanings.
type Config struct {
	Role       string
	Out        string
	Seed       uint64
	Listen     string
	Join       string
	NodeLabels map[string]string
	Access     Access

	Cluster    Cluster
	Checkpoint Checkpoint
	Scheduling Scheduling
}

// Short names for the commands that have a flag.
const (
	forJob = setting.Coordinator | setting.Deploy
	forAll = setting.Nodes | setting.Deploy
)

// Settings declares all that a user can set in c.
func (c *Config) Settings() setting.Table {
	job := setting.Table{
		{Key: "out", Flag: "out", For: forJob, To: &c.Out, Path: true,
			Help: "The job's folder, a `DIR`; use it again to resume. If unset, a command uses muster-out, or muster-sweep for a sweep."},
		{Key: "seed", Flag: "seed", For: forJob, To: &c.Seed, Default: 1,
			Help: "The seed of all that is random. It is fixed when a job first starts."},
	}
	process := setting.Table{
		{Flag: "role", To: &c.Role, Unset: "a supervised local cluster",
			Choices: []string{pb.RoleCoordinator, pb.RoleWorker, pb.RoleServer},
			Help:    "The one role to play."},
		{Flag: "join", For: setting.Server | setting.Worker, To: &c.Join,
			Help: "The coordinator's `HOST:PORT`."},
		{Flag: "listen", For: setting.Nodes, To: &c.Listen, Unset: "a free port on loopback, or on the way to the coordinator",
			Help: "The `HOST:PORT` at which this node listens."},
		{Flag: "node-label", For: setting.Server | setting.Worker | setting.Deploy, To: &c.NodeLabels,
			Help: "A `KEY=VALUE` label of this node, for scheduling profiles."},
	}
	return slices.Concat(job, c.Cluster.settings(), c.Checkpoint.settings(), c.Scheduling.settings(), process, c.Access.settings())
}

// Cluster describes the nodes and how they are watched.
type Cluster struct {
	Workers         int
	Servers         int
	Replicas        int
	Partitions      int
	Slots           int
	LostAfter       time.Duration
	JoinTimeout     time.Duration
	Grace           time.Duration
	MaxRestarts     int
	RestartExitCode *int
	Kernels         string
	Wire            string
	Sockets         string
	SharedMemory    string
	CacheBytes      int64
	LogLevel        string
	LogFormat       string
}

func (c *Cluster) settings() setting.Table {
	return setting.Table{
		{Key: "cluster.workers", Flag: "workers", For: forJob, To: &c.Workers, Default: 2, Min: 1, Max: 4096,
			Help: "The workers of a local cluster or a deployment, up to 4096."},
		{Key: "cluster.ps", Flag: "ps", For: forJob, To: &c.Servers, Default: 1, Min: 1, Max: client.MaxPartitions,
			Help: "The number of parameter servers. A job waits for this many to start; more can join and leave later."},
		{Key: "cluster.replicas", Flag: "replicas", For: forJob, To: &c.Replicas, Default: 1, Min: 1, Max: 8,
			Help: "The copies of each partition. With 2 or more, a lost server rolls nothing back."},
		{Key: "cluster.partitions", To: &c.Partitions, Unset: "64, or 8 for each server",
			Help: "How finely the parameters are cut: a power of two up to 1024, fixed when a job first starts."},
		{Key: "cluster.slots", Flag: "slots", For: setting.Worker | setting.Deploy, To: &c.Slots,
			Unset: "its share of the cores", Min: 0, Max: 4096,
			Help: "The closures that a worker runs at once."},
		{Key: "cluster.join_timeout", Flag: "join-timeout", For: forAll, To: &c.JoinTimeout,
			Default: time.Minute, Min: time.Millisecond, Max: 10000 * time.Hour,
			Help: "How long a node waits for a coordinator, and a coordinator for its servers, before it exits 1."},
		{Key: "cluster.grace", Flag: "grace", For: forJob | setting.Server, To: &c.Grace,
			Default: 20 * time.Second, Min: time.Millisecond, Max: 24 * time.Hour,
			Help: "How long the last checkpoint may take after a stop signal."},
		{Key: "cluster.lost_after", Flag: "lost-after", For: forJob | setting.Server, To: &c.LostAfter,
			Default: 5 * time.Second, Min: 100 * time.Millisecond, Max: time.Hour,
			Help: "About how long a node may be silent before it is lost. At most 1.6 times this."},
		{Key: "cluster.max_restarts", Flag: "max-restarts", For: setting.Deploy, To: &c.MaxRestarts, Default: 8, Min: 0, Max: 1_000_000,
			Help: "A local cluster gives up after this many restarts in a row without progress."},
		{Key: "cluster.restart_exit_code", Flag: "restart-exit-code", For: forJob, To: &c.RestartExitCode, Unset: "138",
			Help: "The coordinator's exit code when parameters were lost or S3 stayed away. " +
				"If unset, MUSTER_RESTART_EXIT_CODE or else TF_CLIENT_NON_FATAL_RESTART_EXIT_CODE may give it."},
		{Key: "cluster.kernels", Flag: "kernels", For: forAll, Broadcast: true, To: &c.Kernels,
			Default: "auto", Choices: []string{"auto", "avx512", "avx2", "neon", "go"},
			Help: "The instructions to compute with. Pin one that every node has to get the same bytes from a mixed fleet."},
		{Key: "cluster.wire", Flag: "wire", For: forJob, To: &c.Wire, Default: "float32", Choices: []string{"float32", "bfloat16"},
			Help: "How pulled weights and pushed gradients travel. bfloat16 halves their bytes, and servers still keep float32."},
		{Key: "cluster.sockets", Flag: "sockets", To: &c.Sockets, Default: "unix", Choices: []string{"unix", "tcp"},
			Help: "How the nodes of a local cluster reach each other. Unix sockets lie in a private folder."},
		{Key: "cluster.shared_memory", Flag: "shared-memory", For: forAll, To: &c.SharedMemory,
			Default: "auto", Choices: []string{"auto", "never"},
			Help: "Whether pulls and pushes between two nodes of one host go through shared memory. Both nodes must allow it."},
		{Key: "cluster.cache_bytes", Flag: "cache-bytes", For: setting.Worker | setting.Deploy, To: &c.CacheBytes,
			Default: 1 << 30, Min: 0, Max: int64(1 << 50),
			Help: "The memory in which each worker keeps parsed data. " +
				"At most a quarter of its container's limit or of GOMEMLIMIT, and less while memory is short."},
		{Key: "cluster.log_level", Flag: "log-level", For: forAll, Broadcast: true, Live: true, To: &c.LogLevel,
			Default: "info", Choices: []string{"debug", "info", "warn", "error"},
			Help: "The least level that is logged. Every node follows the coordinator's."},
		{Key: "cluster.log_format", Flag: "log-format", For: forAll, To: &c.LogFormat, Default: "text", Choices: []string{"text", "json"},
			Help: "The log's format. json is one object a line."},
	}
}

// Checkpoint says when checkpoints are taken.
type Checkpoint struct {
	Every time.Duration
	Keep  int
}

func (c *Checkpoint) settings() setting.Table {
	return setting.Table{
		{Key: "checkpoint.every", Flag: "checkpoint-every", For: forJob, Live: true, To: &c.Every,
			Default: 30 * time.Second, Min: 0, Max: 1000 * time.Hour,
			Help: "The time between checkpoints. 0s turns the timer off."},
		{Key: "checkpoint.keep", To: &c.Keep, Default: 3, Min: 1, Max: 1000,
			Help: "How many checkpoints are kept."},
	}
}

// Scheduling holds the ways to choose a worker.
type Scheduling struct {
	Default  string
	Profiles map[string]sched.Profile
}

func (s *Scheduling) settings() setting.Table {
	return setting.Table{
		{Key: "scheduling.default", Live: true, To: &s.Default, Unset: "the least loaded worker",
			Help: "The profile of closures that name none."},
		{Key: "scheduling.profiles", Live: true, To: &s.Profiles,
			Help: "Profiles by name. One called cached, which prefers a worker that has the data, is built in."},
	}
}

// ProfileSettings declares the settings of the scheduling profile that has a name.
func ProfileSettings(name string, p *sched.Profile) setting.Table {
	section := "scheduling.profiles." + name
	return setting.Table{
		{Key: section + ".labels", Live: true, To: &p.Labels, Help: "Only workers with all of these labels."},
		{Key: section + ".prefer", Live: true, To: &p.Prefer, Help: "A point for each of these labels that a worker has."},
		{Key: section + ".load", Live: true, To: &p.Load, Help: "Points for an idle worker, falling to none for a full one."},
		{Key: section + ".speed", Live: true, To: &p.Speed, Help: "Points times the worker's measured speed, where 1 is the usual pace."},
		{Key: section + ".cached", Live: true, To: &p.Cached, Help: "Points for a worker that has the closure's piece of data cached."},
		{Key: section + ".scorer", Live: true, To: &p.Scorer,
			Help: "A scorer that the program registered. It adds points, or rules a worker out."},
	}
}

// Defaults returns the settings that a job has unless it says otherwise.
func Defaults() Config {
	var c Config
	c.Settings().Reset()
	return c
}

// Validate names the first setting that is wrong. Its error has the reason "bad_config".
func (c Config) Validate() error {
	_, restartCode := c.restartCode()
	err := cmp.Or(c.Cluster.validate(), c.Settings().Check(), c.validateRole(), c.Access.validate(), c.checkDashboard(), restartCode)
	if err != nil {
		return err
	}
	if err := sched.Profiles(c.Scheduling.Profiles).Check(c.Scheduling.Default); err != nil {
		return setting.Invalid("scheduling.%v", err)
	}
	return nil
}

func (c Config) validateRole() error {
	switch {
	case c.follows() && c.Join == "":
		return setting.Invalid("--join: a %s needs the coordinator's HOST:PORT", c.Role)
	case !c.follows() && c.Join != "":
		return setting.Invalid("--join: only for the roles worker and ps")
	}
	return cmp.Or(checkFolderName(c.Out), setting.CheckAddress("--join", c.Join), setting.CheckAddress("--listen", c.Listen))
}

// follows reports whether the role joins a coordinator.
func (c Config) follows() bool { return c.Role == pb.RoleWorker || c.Role == pb.RoleServer }

// validate checks what no range or list of choices can say.
func (c Cluster) validate() error {
	switch {
	case c.Replicas > c.Servers && c.Servers > 0:
		return setting.Invalid("cluster.replicas: %d copies need as many servers, and there are %d", c.Replicas, c.Servers)
	case c.Partitions != 0 && (bits.OnesCount(uint(c.Partitions)) != 1 || c.Partitions > client.MaxPartitions):
		return setting.Invalid("cluster.partitions: must be a power of two up to %d, not %d", client.MaxPartitions, c.Partitions)
	}
	return nil
}

func (c Cluster) partitions() int {
	return cmp.Or(c.Partitions, min(max(64, 1<<bits.Len(uint(8*c.Servers-1))), client.MaxPartitions))
}

func (c Config) restartCode() (int, error) {
	source, text := discovery.RestartCode(c.Cluster.RestartExitCode)
	code, err := strconv.Atoi(text)
	if err != nil || code < 0 || code > 255 {
		return 0, setting.Invalid("%s: %q is no exit code: use a number from 3 to 255", source, text)
	}
	if meaning, taken := exitMeanings[code]; taken {
		return 0, setting.Invalid("%s: %d already means %s: choose another code", source, code, meaning)
	}
	return code, nil
}

func (c Config) live() coord.Live {
	return coord.Live{
		CheckpointEvery: c.Checkpoint.Every, LogLevel: c.Cluster.LogLevel,
		DefaultProfile: c.Scheduling.Default, Profiles: c.Scheduling.Profiles,
	}
}
