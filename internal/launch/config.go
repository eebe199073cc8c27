package launch

import (
	"cmp"
	"math/bits"
	"net"
	"strconv"
	"time"

	"github.com/muster/muster/internal/coord"
	"github.com/muster/muster/internal/coord/route"
	"github.com/muster/muster/internal/launch/discovery"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/params/client"
	"github.com/muster/muster/internal/pb"
)

// Config says which role to play, and how. Start from [Defaults].
//
// Its sections are those of a job file. A key with the tag live can change through [Reconfigure].
type Config struct {
	// Role is "coordinator", "worker" or "ps", or empty for a supervised local cluster.
	Role string `yaml:"-"`
	// Out is the job's folder, which the coordinator and the servers must all see at one path.
	// If it is empty the job gets a temporary one, which is kept, and its path printed, if it holds a result.
	Out  string `yaml:"-"`
	Seed uint64 `yaml:"-"`
	// Listen is the node's own address, and Join the coordinator's as a node sees it.
	Listen     string            `yaml:"-"`
	Join       string            `yaml:"-"`
	NodeLabels map[string]string `yaml:"-"`
	Access     Access            `yaml:"-"`

	Cluster    Cluster    `yaml:"cluster"`
	Checkpoint Checkpoint `yaml:"checkpoint"`
	Scheduling Scheduling `yaml:"scheduling"`
}

// Cluster describes the nodes and how they are watched.
type Cluster struct {
	Workers         int           `yaml:"workers" doc:"The workers of a local cluster or a deployment, up to 4096."`
	Servers         int           `yaml:"ps" doc:"The parameter servers. A job waits for this many to start; more can join and leave later."`
	Replicas        int           `yaml:"replicas" doc:"The copies of each partition. With 2 or more, a lost server rolls nothing back."`
	Partitions      int           `yaml:"partitions" doc:"How finely the parameters are cut: a power of two up to 1024, fixed when a job first starts. If unset, 64 or 8 for each server."`
	Slots           int           `yaml:"slots" doc:"The closures that a worker runs at once. If unset, its share of the cores."`
	LostAfter       time.Duration `yaml:"lost_after" doc:"About how long a node may be silent before it is lost. At most 1.6 times this."`
	JoinTimeout     time.Duration `yaml:"join_timeout" doc:"How long a node waits for a coordinator, and a coordinator for its servers, before it exits 1."`
	Grace           time.Duration `yaml:"grace" doc:"How long the last checkpoint may take after a stop signal."`
	MaxRestarts     int           `yaml:"max_restarts" doc:"A local cluster gives up after this many restarts in a row without progress."`
	RestartExitCode *int          `yaml:"restart_exit_code" doc:"The coordinator's exit code when parameters were lost or S3 stayed away. If unset, MUSTER_RESTART_EXIT_CODE, else TF_CLIENT_NON_FATAL_RESTART_EXIT_CODE, else 138."`
	Kernels         string        `yaml:"kernels" doc:"auto, avx512, avx2, neon or go. Pin one that every node has to get the same bytes from a mixed fleet."`
	Wire            string        `yaml:"wire" doc:"float32, or bfloat16 to halve the bytes of the weights that workers pull and the gradients that they push. Servers keep float32."`
	Sockets         string        `yaml:"sockets" doc:"How the nodes of a local cluster reach each other: unix, for sockets in a private folder, or tcp."`
	CacheBytes      int64         `yaml:"cache_bytes" doc:"The memory in which each worker keeps parsed data: at most a quarter of its container's limit or of GOMEMLIMIT, and less while memory is short."`
	LogLevel        string        `yaml:"log_level" live:"true" doc:"debug, info, warn or error. Every node follows the coordinator's."`
	LogFormat       string        `yaml:"log_format" doc:"text, or json for one object a line."`
}

// Checkpoint says when checkpoints are taken.
type Checkpoint struct {
	Every time.Duration `yaml:"every" live:"true" doc:"The time between checkpoints. 0s turns the timer off."`
	Keep  int           `yaml:"keep" doc:"How many checkpoints are kept."`
}

// Scheduling holds the ways to choose a worker.
type Scheduling struct {
	Default  string                   `yaml:"default" live:"true" doc:"The profile of closures that name none. If unset they go to the least loaded worker."`
	Profiles map[string]route.Profile `yaml:"profiles" live:"true" doc:"Profiles by name. One called cached, which prefers a worker that has the data, is built in."`
}

// Defaults returns the settings that a job has unless it says otherwise.
func Defaults() Config {
	return Config{
		Seed: 1,
		Cluster: Cluster{
			Workers: 2, Servers: 1, Replicas: 1, LostAfter: 5 * time.Second, JoinTimeout: time.Minute, Grace: 20 * time.Second,
			MaxRestarts: 8, Kernels: "auto", Wire: "float32", Sockets: "unix", CacheBytes: 1 << 30, LogLevel: "info", LogFormat: "text",
		},
		Checkpoint: Checkpoint{Every: 30 * time.Second, Keep: 3},
	}
}

// Validate names the first setting that is wrong. Its error has the reason "bad_config".
func (c Config) Validate() error {
	_, restartCode := c.restartCode()
	if err := cmp.Or(c.validateRole(), c.Access.validate(), c.checkDashboard(), c.Cluster.validate(), restartCode,
		setting.Within("checkpoint.every", c.Checkpoint.Every, 0, 1000*time.Hour), setting.Within("checkpoint.keep", c.Checkpoint.Keep, 1, 1000)); err != nil {
		return err
	}
	if err := route.Profiles(c.Scheduling.Profiles).Check(c.Scheduling.Default); err != nil {
		return setting.Invalid("scheduling.%v", err)
	}
	return nil
}

func (c Config) validateRole() error {
	if c.Role != "" {
		if err := setting.OneOf("--role", c.Role, pb.RoleCoordinator, pb.RoleWorker, pb.RoleServer); err != nil {
			return err
		}
	}
	switch {
	case c.follows() && c.Join == "":
		return setting.Invalid("--join: a %s needs the coordinator's HOST:PORT", c.Role)
	case !c.follows() && c.Join != "":
		return setting.Invalid("--join: only for the roles worker and ps")
	}
	return cmp.Or(checkFolderName(c.Out), checkAddress("--join", c.Join), checkAddress("--listen", c.Listen))
}

// follows reports whether the role joins a coordinator.
func (c Config) follows() bool { return c.Role == pb.RoleWorker || c.Role == pb.RoleServer }

func (c Cluster) validate() error {
	switch {
	case c.Replicas > c.Servers && c.Servers > 0:
		return setting.Invalid("cluster.replicas: %d copies need as many servers, and there are %d", c.Replicas, c.Servers)
	case c.Partitions != 0 && (bits.OnesCount(uint(c.Partitions)) != 1 || c.Partitions > client.MaxPartitions):
		return setting.Invalid("cluster.partitions: must be a power of two up to %d, not %d", client.MaxPartitions, c.Partitions)
	}
	return cmp.Or(
		setting.Within("cluster.workers", c.Workers, 1, 4096),
		setting.Within("cluster.ps", c.Servers, 1, client.MaxPartitions),
		setting.Within("cluster.replicas", c.Replicas, 1, 8),
		setting.Within("cluster.slots", c.Slots, 0, 4096),
		setting.Within("cluster.lost_after", c.LostAfter, 100*time.Millisecond, time.Hour),
		setting.Within("cluster.join_timeout", c.JoinTimeout, time.Millisecond, 10000*time.Hour),
		setting.Within("cluster.grace", c.Grace, time.Millisecond, 24*time.Hour),
		setting.Within("cluster.max_restarts", c.MaxRestarts, 0, 1_000_000),
		setting.Within("cluster.cache_bytes", c.CacheBytes, 0, 1<<50),
		setting.OneOf("cluster.kernels", c.Kernels, "auto", "avx512", "avx2", "neon", "go"),
		setting.OneOf("cluster.wire", c.Wire, "float32", "bfloat16"),
		setting.OneOf("cluster.sockets", c.Sockets, "unix", "tcp"),
		setting.OneOf("cluster.log_level", c.LogLevel, "debug", "info", "warn", "error"),
		setting.OneOf("cluster.log_format", c.LogFormat, "text", "json"),
	)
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
		CheckpointEvery: c.Checkpoint.Every, LogLevel: c.Cluster.LogLevel, DefaultProfile: c.Scheduling.Default, Profiles: c.Scheduling.Profiles,
	}
}

func checkAddress(flag, addr string) error {
	_, port, err := net.SplitHostPort(addr)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil && addr != "" {
		return setting.Invalid("%s: %q is not HOST:PORT", flag, addr)
	}
	return nil
}
