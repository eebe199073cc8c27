package job

import (
	"github.com/spf13/pflag"

	"github.com/muster/muster/internal/launch"
)

// Config says which role to play, and how. Start from [Defaults]. It is a struct with these fields:
//
//	Role        "coordinator", "worker" or "ps", or empty for a supervised local cluster.
//	Out         The job's folder, which the coordinator and the servers must all see at one path. If it is
//	            empty the job gets a temporary one, which is kept, and its path printed, if it holds a result.
//	Seed        The seed of all that is random, a uint64.
//	Listen      The node's own HOST:PORT.
//	Join        The coordinator's HOST:PORT, as a worker or a server sees it.
//	NodeLabels  The node's labels for scheduling profiles, a map[string]string.
//
// Its other fields are an [Access], a [Cluster], a [Checkpoint] and a [Scheduling], each named after its type.
// The last three are the sections of a job file, whose keys and defaults docs/configuration.md lists.
type Config launch.Config

// Access says where a process is reached, and by whom. It belongs to the process, so a job file has none of it.
// Its fields are the flags of the same names: the strings Advertise, SecretFile, TLSCert, TLSKey, TLSCA, HTTP,
// Dashboard and DashboardTokenFile, and the bools Insecure and Pprof.
type Access = launch.Access

// Cluster describes the nodes and how they are watched. It has a field for each key of the job file's section cluster,
// such as Workers, Replicas and LostAfter. The key ps is the field Servers.
type Cluster = launch.Cluster

// Checkpoint says when checkpoints are taken. Every is the time between two, and 0 turns the timer off. Keep is how many are kept.
type Checkpoint = launch.Checkpoint

// Scheduling holds the ways to choose a worker. Profiles maps a name to a [coordinator.Profile],
// and Default names the profile of closures that name none.
type Scheduling = launch.Scheduling

// Defaults returns the settings that a job has unless it says otherwise.
func Defaults() Config { return Config(launch.Defaults()) }

// Validate names the first setting that is wrong. Its error has the reason "bad_config".
func (c Config) Validate() error { return launch.Config(c).Validate() }

// AddFlags defines flags that set c's fields, with their present values as
// defaults. A flag that stands for a key of the job file has that key as its annotation "key".
func (c *Config) AddFlags(flags *pflag.FlagSet) { (*launch.Config)(c).AddFlags(flags) }

// FromScheduler fills in the role and the addresses that are not set, from TF_CONFIG or from
// Slurm's variables. Unless more than one server is asked for, TF_CONFIG gives their number too.
//
// An evaluator in TF_CONFIG gets a role for which [Run] does nothing and returns 0.
func (c *Config) FromScheduler() error { return (*launch.Config)(c).FromScheduler() }
