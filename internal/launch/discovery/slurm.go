package discovery

import (
	"cmp"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/pb"
)

// A job's port follows from its id, and lies below those that Linux hands out.
const firstPort, ports = 20000, 10000

func (p Place) fromSlurm(env Environment) (Place, error) {
	switch {
	case env("SLURM_JOB_ID") == "", p.Role == pb.RoleCoordinator && p.Listen != "":
		return p, nil
	case p.Role != "":
		return p.onHosts(env, "SLURM_JOB_NODELIST", "")
	case env("SLURM_STEP_NUM_TASKS") == "", env("SLURM_PTY_PORT") != "":
		// A batch script and an interactive shell run once, however many tasks were allocated.
		return p, nil
	}
	count, err := number(env, "SLURM_STEP_NUM_TASKS")
	if err != nil || count <= 1 {
		return p, err
	}
	rank, err := number(env, "SLURM_PROCID")
	servers := max(p.Servers, 1)
	switch {
	case err != nil:
		return p, err
	case rank >= count:
		return p, fmt.Errorf("SLURM_PROCID: there is no task %d among %d", rank, count)
	case count < servers+2:
		return p, fmt.Errorf("SLURM_STEP_NUM_TASKS: %d tasks are too few for a coordinator, %d ps and a worker", count, servers)
	case rank == 0:
		p.Role = pb.RoleCoordinator
	case rank <= servers:
		p.Role = pb.RoleServer
	default:
		p.Role = pb.RoleWorker
	}
	// All the tasks have one command line, so an address on it is the coordinator's.
	leader := cmp.Or(p.Join, p.Listen)
	p.Join = ""
	if p.follows() {
		p.Listen = ""
	}
	return p.onHosts(env, "SLURM_STEP_NODELIST", leader)
}

// onHosts puts the coordinator on the first host of a list, where leader does not say otherwise.
func (p Place) onHosts(env Environment, list, leader string) (Place, error) {
	first, several, err := firstHost(env(list))
	if err != nil {
		return p, fmt.Errorf("%s: %w", list, err)
	}
	id, err := number(env, "SLURM_JOB_ID")
	if err != nil {
		return p, err
	}
	if !several {
		first = "127.0.0.1"
	}
	host, port, err := net.SplitHostPort(cmp.Or(leader, ":"+strconv.Itoa(firstPort+id%ports)))
	if err != nil {
		return p, fmt.Errorf("the coordinator's address %q is not HOST:PORT", leader)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = first
	}
	leader = net.JoinHostPort(host, port)
	if !p.follows() {
		p.Listen = cmp.Or(p.Listen, listenerFor(leader))
		return p, nil
	}
	p.Join = leader
	if p.Role == pb.RoleServer && several && host == first && env("SLURMD_NODENAME") == first && p.Listen == "" {
		// A host's own name often resolves to loopback, so the route to the coordinator may be no use to other hosts.
		p.Listen, p.Advertise = ":0", cmp.Or(p.Advertise, first)
	}
	return p, nil
}

func number(env Environment, name string) (int, error) {
	n, err := strconv.Atoi(env(name))
	if err != nil || n < 0 {
		return 0, fmt.Errorf("%s: must be a whole number from 0, not %.40q", name, env(name))
	}
	return n, nil
}

// firstHost reads a list such as rack[1-2]n[01-04,07],login.
func firstHost(list string) (first string, several bool, err error) {
	const item = `(?:[\w.-]|\[\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*\])+`
	match := regexp.MustCompile(`^(` + item + `)(?:,` + item + `)*$`).FindStringSubmatch(list)
	if match == nil {
		return "", false, fmt.Errorf("%.80q is not a list of hosts", list)
	}
	several = match[1] != list
	first = regexp.MustCompile(`\[.*?\]`).ReplaceAllStringFunc(match[1], func(ranges string) string {
		end := strings.IndexAny(ranges, "-,]")
		several = several || ranges[end] != ']'
		return ranges[1:end]
	})
	return first, several, nil
}
