//go:build linux

package integration

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

// names replaces the hosts file of every host.
func (n *network) names(lines ...string) {
	n.t.Helper()
	testkit.NoError(n.t, os.WriteFile(n.hostsFile, []byte(strings.Join(lines, "\n")+"\n"), 0o666))
}

func (n *network) ip(h host, commands string) {
	n.t.Helper()
	n.run(commands+"\n", "ip", "-n", h.namespace, "-batch", "-")
}

func addresses(s job.Status) (all []string) {
	for _, node := range s.Nodes {
		all = append(all, node.Addr)
	}
	return all
}

func TestNamesThatResolveLateAndThenMove(t *testing.T) {
	r, n := newHosts(t, "10.77.0.%d/24")
	lead := func() *process {
		return r.startOn(n.leader, roleCoordinator, "--advertise=leader:7000", "--out", r.out, quickly, noTimer)
	}
	c := &cluster{coordinator: lead()}
	store := r.startOn(n.store, roleServer, "--join=leader:7000", "--advertise=store:7001")
	for _, h := range n.workers {
		r.startOn(h, roleWorker, "--join=leader:7000", "--slots=1")
	}
	store.awaitLog("lookup leader")
	n.names(n.leader.ip + " leader")
	store.awaitLog("store:7001 does not lead to this server: check its --advertise")
	n.names(n.leader.ip+" leader", n.store.ip+" store")
	c.program = r.program()
	c.awaitWorkers(2)
	c.pass(steps(0, 20))
	if got := addresses(r.awaitNodes(2, 1)); !slices.Contains(got, "leader:7000") || !slices.Contains(got, "store:7001") {
		t.Fatalf("the status has the addresses %v", got)
	}

	// The coordinator comes back at another address, as a pod does.
	r.kill(c.coordinator.pid)
	store.awaitLog("the session has ended")
	n.ip(n.leader, "address flush dev eth0\naddress add 10.77.0.9/24 dev eth0")
	n.names("10.77.0.9 leader", n.store.ip+" store")
	c.coordinator = lead()
	c.program = r.program()
	testkit.WantText(t, "what it resumed from", c.resumed, "nothing rolled back")
	c.pass(steps(20, 20))
	c.succeed(40)
}

// The server listens where no one else can connect, behind a port that is forwarded to it.
func TestAServerBehindAForwardedPortAdvertisesIt(t *testing.T) {
	r, n := newHosts(t, "10.77.0.%d/24")
	n.filter(n.store, "tcp dport 7001 ct status & dnat == 0 drop")
	n.nft(n.store, "add table ip nat\nadd chain ip nat in { type nat hook prerouting priority -100; }\n"+
		"add rule ip nat in tcp dport 9001 redirect to :7001")
	c := &cluster{coordinator: r.startOn(n.leader, roleCoordinator, "--listen=:7000", "--out", r.out)}
	r.startOn(n.store, roleServer, "--join="+n.leader.ip+":7000", "--listen=:7001", "--advertise="+n.store.ip+":9001")
	r.startOn(n.workers[0], roleWorker, "--join="+n.leader.ip+":7000")
	c.program = r.program()
	c.pass(steps(0, 20))
	c.succeed(20)
}

func TestAJobRunsOverIPv6Alone(t *testing.T) {
	r, n := newHosts(t, "fd77::%d/64 nodad")
	join := "--join=[" + n.leader.ip + "]:7000"
	c := &cluster{coordinator: r.startOn(n.leader, roleCoordinator, "--listen=[::]:7000", "--out", r.out, "--ps=2", twoCopies, quickly)}
	first := r.startOn(n.store, roleServer, join)
	r.startOn(n.workers[1], roleServer, join, "--advertise="+n.workers[1].ip)
	r.startOn(n.workers[0], roleWorker, join)
	c.program = r.program()
	c.pass(steps(0, 20))
	r.awaitStatus("two copies", func(s job.Status) bool { return s.Partitions != nil && s.Partitions.SingleCopy == 0 })
	r.kill(first.pid)
	c.pass(steps(20, 20))
	c.succeed(40)
}

func TestWithNoSecretANodeCrossesTheNetworkOnlyIfToldTo(t *testing.T) {
	r, n := newHosts(t, "10.77.0.%d/24")
	n.names(n.leader.ip + " leader")
	const none = "--secret-file="
	c := &cluster{coordinator: r.startOn(n.leader, roleCoordinator, none, "--insecure", "--listen=:7000", "--out", r.out)}
	for _, name := range []string{n.leader.ip, "leader"} {
		refused := r.startOn(n.workers[0], roleWorker, none, "--join="+name+":7000")
		testkit.WantText(t, "the refusal", refused.wantExit(2).stderr(), "--secret-file", "--insecure")
	}
	r.startOn(n.store, roleServer, none, "--insecure", "--join=leader:7000")
	r.startOn(n.workers[0], roleWorker, none, "--insecure", "--join=leader:7000")
	c.program = r.program()
	c.pass(steps(0, 20))
	c.succeed(20)
}
