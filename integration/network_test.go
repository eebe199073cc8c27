//go:build linux

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

const secret = "a secret for the tests alone"

// network is hosts in namespaces of their own, on a bridge in another. It has no way out.
type network struct {
	t      *testing.T
	prefix string
	// hostsFile is /etc/hosts on each of them.
	hostsFile string
	// The hosts of the coordinator, the one server and the two workers.
	leader, store host
	workers       [2]host
}

type host struct {
	namespace, ip string
	// etc holds the files that it has in place of those in /etc.
	etc string
}

func (n *network) run(input string, args ...string) string {
	n.t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin = strings.NewReader(input)
	output, err := outputOf(cmd)
	if err != nil {
		n.t.Fatalf("%v: %v\n%s", args, err, output)
	}
	return output
}

func (n *network) addNamespace(name string) string {
	n.t.Helper()
	name = n.prefix + name
	if output, err := outputOf(exec.Command("ip", "netns", "add", name)); err != nil {
		testkit.SkipOrFail(n.t, fmt.Sprintf("this machine refuses network namespaces: %v: %s", err, output))
	}
	n.t.Cleanup(func() { n.run("", "ip", "netns", "delete", name) })
	return name
}

// newHosts gives each host an address, from a pattern for its number.
func newHosts(t *testing.T, address string) (*rig, *network) {
	t.Helper()
	if os.Geteuid() != 0 {
		testkit.SkipOrFail(t, "network namespaces need root")
	}
	for _, tool := range []string{"ip", "nft"} {
		if _, err := exec.LookPath(tool); err != nil {
			testkit.SkipOrFail(t, "the network tests need iproute2 and nftables: "+err.Error())
		}
	}
	r := parallelRig(t)
	n := &network{t: t, prefix: filepath.Base(r.dir) + "-", hostsFile: r.write("etc/hosts", "")}
	// A name that the hosts file lacks is asked of the host's own loopback, where no one answers.
	r.write("etc/resolv.conf", "nameserver 127.0.0.1\n")
	r.write("secret", secret)
	bridge := n.addNamespace("bridge")
	n.run("link add name lan type bridge\nlink set lan up\n", "ip", "-n", bridge, "-batch", "-")
	for i, h := range []*host{&n.leader, &n.store, &n.workers[0], &n.workers[1]} {
		own := fmt.Sprintf(address, i+1)
		*h = host{n.addNamespace(strconv.Itoa(i)), own[:strings.Index(own, "/")], r.path("etc")}
		commands := fmt.Sprintf("link add name port%d type veth peer name eth0 netns %s\nlink set port%[1]d master lan up\n",
			i, h.namespace)
		n.run(commands, "ip", "-n", bridge, "-batch", "-")
		n.run("address add "+own+" dev eth0\nlink set eth0 up\nlink set lo up\n", "ip", "-n", h.namespace, "-batch", "-")
	}
	return r, n
}

// newNetwork starts the program that takes orders, a server and two workers, each on a host of its own.
// With two copies, a second server shares the last worker's host.
func newNetwork(t *testing.T, args ...string) (*rig, *cluster, *network) {
	t.Helper()
	r, n := newHosts(t, "10.77.0.%d/24")
	c := &cluster{}
	// The coordinator and the servers listen on every address, as they would in containers.
	c.coordinator = r.startOn(n.leader, roleCoordinator, append([]string{"--listen=0.0.0.0:7000", "--out", r.out}, args...)...)
	c.servers = []server{n.serverOn(r, n.store)}
	if slices.Contains(args, twoCopies) {
		c.servers = append(c.servers, n.serverOn(r, n.workers[1]))
	}
	for _, h := range n.workers {
		c.workers = append(c.workers, r.startOn(h, roleWorker, "--join="+n.leader.ip+":7000", "--slots=1"))
	}
	c.program = r.program()
	c.awaitWorkers(2)
	return r, c, n
}

// startOn relies on ip to give the process mounts of its own.
func (r *rig) startOn(h host, role string, args ...string) *process {
	const enter = `mount --bind "$0/hosts" /etc/hosts && mount --bind "$0/resolv.conf" /etc/resolv.conf && exec "$@"`
	command := []string{"netns", "exec", h.namespace, "sh", "-c", enter, h.etc, filepath.Join(binaries, "program"), "--role", role}
	return r.launch(role, r.tool("ip", append(command, withDefaults(args, "--secret-file="+r.path("secret"))...)...))
}

func (n *network) serverOn(r *rig, h host) server {
	return server{r.startOn(h, roleServer, "--join="+n.leader.ip+":7000", "--listen=0.0.0.0:7001"), h.ip + ":7001"}
}

func (n *network) nft(h host, commands string) {
	n.t.Helper()
	n.run(commands+"\n", "ip", "netns", "exec", h.namespace, "nft", "-f", "-")
}

// filter applies a rule to what a host receives.
func (n *network) filter(h host, rule string) {
	n.t.Helper()
	n.nft(h, "add table ip faults\nadd chain ip faults input { type filter hook input priority 0; }\nadd rule ip faults input "+rule)
}

// cut drops every packet between a host and some others, in both directions.
func (n *network) cut(h host, others ...host) {
	n.t.Helper()
	for _, other := range others {
		n.filter(h, "ip saddr "+other.ip+" counter drop")
		n.filter(other, "ip saddr "+h.ip+" counter drop")
	}
}

func (n *network) hosts() []host { return []host{n.leader, n.store, n.workers[0], n.workers[1]} }

func (n *network) heal() {
	n.t.Helper()
	for _, h := range n.hosts() {
		n.nft(h, "add table ip faults\ndelete table ip faults")
	}
}

var packetCount = regexp.MustCompile(`packets (\d+)`)

// struck counts the packets that a host's rules have met.
func (n *network) struck(h host) (packets int) {
	n.t.Helper()
	for _, match := range packetCount.FindAllStringSubmatch(n.run("", "ip", "netns", "exec", h.namespace, "nft", "list", "ruleset"), -1) {
		count, err := strconv.Atoi(match[1])
		testkit.NoError(n.t, err)
		packets += count
	}
	return packets
}
