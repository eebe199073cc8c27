package coord

import "github.com/muster/muster/internal/compute/memory"

// killWatch finds out whether the kernel has killed a server for lack of memory. It can tell only
// for a server that shares the coordinator's machine and cgroup. The zero value never reports a kill.
type killWatch struct {
	kills *memory.Kills
	pid   int
	hit   bool
}

func watchForKill(pid int) killWatch {
	kills := memory.WatchKills()
	if kills.MayHaveHit(pid) {
		// The process has just joined, so it is on another machine.
		return killWatch{}
	}
	return killWatch{kills: kills, pid: pid}
}

func (k *killWatch) look() {
	if k.kills != nil && k.kills.Rose() && k.kills.MayHaveHit(k.pid) {
		k.hit = true
	}
}

// explain adds a kill to the reason for the server's loss.
func (k *killWatch) explain(why string) string {
	k.look()
	if !k.hit {
		return why
	}
	return why + "; the kernel killed it for lack of memory, so give the job more unless another program took it"
}

// noteKills is called at each beat, so that the kill of some other process is not blamed for a later loss.
func (c *Coordinator) noteKills() {
	for _, s := range c.servers {
		if s.Lost == nil {
			s.kill.look()
		}
	}
}
