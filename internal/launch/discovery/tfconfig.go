package discovery

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/pb"
)

const (
	tfChief  = "chief"
	tfMaster = "master"
	tfServer = "ps"
	tfWorker = "worker"
)

// tfConfig has only the tasks that play a role, so nothing about an evaluator can matter.
type tfConfig struct {
	Cluster struct {
		Chief  tasks `json:"chief"`
		Master tasks `json:"master"`
		PS     tasks `json:"ps"`
		Worker tasks `json:"worker"`
	} `json:"cluster"`
	Task struct {
		Type  string `json:"type"`
		Index index  `json:"index"`
	} `json:"task"`
}

// index is a number, which some launchers write as a string.
type index int

func (i *index) UnmarshalJSON(text []byte) error {
	n, err := strconv.Atoi(strings.Trim(string(text), `"`))
	if err != nil || n < 0 {
		return fmt.Errorf("task.index must be a whole number from 0, not %.40s", text)
	}
	*i = index(n)
	return nil
}

// tasks are the addresses of one type. The sparse form, a map by index, lists only some of them.
type tasks struct {
	addrs  map[int]string
	sparse bool
}

func (t *tasks) UnmarshalJSON(text []byte) error {
	var list []string
	if json.Unmarshal(text, &list) == nil {
		t.addrs = map[int]string{}
		for i, addr := range list {
			t.addrs[i] = addr
		}
	} else {
		t.sparse = true
		if json.Unmarshal(text, &t.addrs) != nil {
			return fmt.Errorf("the cluster has %.40s in place of a list of addresses", text)
		}
	}
	for _, addr := range t.addrs {
		host, port, _ := net.SplitHostPort(addr)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || host == "" {
			return fmt.Errorf("the cluster's address %.80q is not HOST:PORT", addr)
		}
	}
	return nil
}

func (p Place) fromTFConfig(text string) (Place, error) {
	config, err := parseTFConfig(text)
	if err == nil {
		p, err = config.complete(p)
	}
	if err != nil {
		return p, fmt.Errorf("TF_CONFIG: %w", err)
	}
	return p, nil
}

func parseTFConfig(text string) (config tfConfig, err error) {
	err = json.Unmarshal([]byte(text), &config)
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return config, fmt.Errorf("not JSON: %w", err)
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return config, fmt.Errorf("%s cannot be a JSON %s", cmp.Or(wrong.Field, "the whole"), wrong.Value)
	}
	config.Task.Type = strings.ToLower(config.Task.Type)
	return config, err
}

func (c tfConfig) complete(p Place) (Place, error) {
	cluster := c.Cluster
	chiefs, servers, workers := len(cluster.Chief.addrs)+len(cluster.Master.addrs), len(cluster.PS.addrs), len(cluster.Worker.addrs)
	// With no chief the first worker leads, as in a TFJob. A sparse cluster may have a chief that it does not show.
	promoted := chiefs == 0 && !cluster.Worker.sparse
	leader := cmp.Or(cluster.Chief.addrs[0], cluster.Master.addrs[0])
	if promoted {
		leader = cluster.Worker.addrs[0]
	}
	switch {
	case c.Task.Type == Evaluator:
		p.Role = Evaluator
		return p, nil
	case chiefs > 1:
		return p, fmt.Errorf("the cluster has %d chiefs and masters, and a job has one coordinator", chiefs)
	case servers == 0 && chiefs+workers <= 1 && !cluster.Worker.sparse:
		// One task is no cluster.
		return p, nil
	}
	role, own, err := c.ownTask(promoted)
	switch {
	case p.Role != "" && c.Task.Type == "":
	case err != nil:
		return p, err
	case p.Role != "":
	case servers == 0 && !cluster.Worker.sparse:
		return p, errors.New("the cluster has no ps task, and a job needs a parameter server")
	case promoted && workers == 1:
		return p, errors.New("with no chief, worker 0 is the coordinator, which leaves no worker: add a chief or a worker")
	}
	if servers > 0 && !cluster.Worker.sparse {
		p.Servers = servers
	}
	leader = cmp.Or(p.Join, leader)
	if leader == "" && (p.Listen == "" || cmp.Or(p.Role, role) != pb.RoleCoordinator) {
		return p, errors.New("the cluster does not show the coordinator's address, as with enableDynamicWorker: give it with --join")
	}
	if p.Role == "" && role == pb.RoleCoordinator {
		// One command may serve every task.
		p.Join = ""
	}
	p.Role = cmp.Or(p.Role, role)
	switch {
	case p.Role == pb.RoleCoordinator:
		p.Listen = cmp.Or(p.Listen, listenerFor(leader))
	case p.Role == pb.RoleServer && role == pb.RoleServer:
		p.Join, p.Listen = leader, cmp.Or(p.Listen, listenerFor(own))
		ownHost, _, _ := net.SplitHostPort(own)
		if leaderHost, _, _ := net.SplitHostPort(leader); ownHost == leaderHost && strings.HasPrefix(p.Listen, ":") {
			// A host's own name often resolves to loopback, so the route to the coordinator may be no use to other hosts.
			p.Advertise = cmp.Or(p.Advertise, ownHost)
		}
	default:
		p.Join = leader
	}
	return p, nil
}

// ownTask returns this process's role, and its address if the cluster shows it.
func (c tfConfig) ownTask(promoted bool) (role, addr string, err error) {
	kind, i := c.Task.Type, int(c.Task.Index)
	byType := map[string]tasks{tfChief: c.Cluster.Chief, tfMaster: c.Cluster.Master, tfServer: c.Cluster.PS, tfWorker: c.Cluster.Worker}
	peers, known := byType[kind]
	addr, listed := peers.addrs[i]
	switch {
	case !known:
		return "", "", fmt.Errorf("task.type must be chief, master, ps, worker or evaluator, not %.40q", kind)
	case c.Cluster.Worker.sparse && kind == tfServer && len(peers.addrs) == 1:
		// The sparse form gives a server its own address alone, whatever its index.
		addr = peers.addrs[0]
	case !listed && !c.Cluster.Worker.sparse:
		return "", "", fmt.Errorf("the task is %s %d, and the cluster lists %d of that type", kind, i, len(peers.addrs))
	}
	switch {
	case slices.Contains([]string{tfChief, tfMaster}, kind), kind == tfWorker && promoted && i == 0:
		return pb.RoleCoordinator, addr, nil
	case kind == tfServer:
		return pb.RoleServer, addr, nil
	}
	return pb.RoleWorker, addr, nil
}
