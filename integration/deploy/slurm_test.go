//go:build linux && deploy

package deploy

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

var slurmPrograms = []string{"munged", "slurmctld", "slurmd", "sbatch"}

// startSlurm starts a controller, and two hosts of three cores.
func (s *site) startSlurm() {
	testkit.NoError(s.T, os.Chmod(s.write("munge.key", rand.Text()+rand.Text()), 0o600))
	s.start("munged", nil, "munged", "--foreground", "--force", "--key-file="+s.path("munge.key"), "--socket="+s.path("munge"),
		"--pid-file="+s.path("munged.pid"), "--seed-file="+s.path("munged.seed"))
	s.await("munged", func() bool { _, err := os.Stat(s.path("munge")); return err == nil })
	s.Setenv("SLURM_CONF", s.write("slurm.conf", strings.ReplaceAll(`ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket=DIR/munge,cred_expire=10
StateSaveLocation=DIR/state
SlurmdSpoolDir=DIR/spool-%n
SlurmctldPidFile=DIR/slurmctld.pid
SlurmdPidFile=DIR/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=node[08-09] CPUs=3 RealMemory=4000
PartitionName=all Nodes=ALL Default=YES
`, "DIR", s.dir)))
	first, onFirst := s.addHost()
	second, onSecond := s.addHost()
	hosts := fmt.Sprintf("127.0.0.1 localhost\n%s head\n%s node08\n%s node09\n", gateway, first, second)
	s.write("hosts", hosts)
	s.start("slurmctld", nil, "slurmctld", "-D")
	s.await("slurmctld", func() bool { _, err := s.try("", "scontrol", "ping"); return err == nil })
	for name, enter := range map[string][]string{"node08": onFirst, "node09": onSecond} {
		// As on Debian, a host's own name leads to loopback.
		own := s.write("hosts-"+name, "127.0.1.1 "+name+"\n"+strings.Replace(hosts, " "+name, " unused", 1))
		script := `hostname "$0" && mount --bind "$1" /etc/hosts && exec slurmd -D`
		s.start(name, nil, append(enter, "unshare", "--uts", "--mount", "sh", "-c", script, name, own)...)
	}
	s.await("two idle hosts", func() bool { out, _ := s.try("", "sinfo", "-h", "-o", "%D %T"); return out == "2 idle\n" })
}

func (s *site) submit(script string) (id string) {
	s.Helper()
	return strings.TrimSpace(s.feed(script, "sbatch", "--parsable"))
}

// wantEnd waits for a job to leave the queue.
func (s *site) wantEnd(id string, parts ...string) {
	s.Helper()
	s.await("job "+id+" to end", func() bool { return s.run("squeue", "-h", "-j", id) == "" })
	testkit.WantText(s.T, "the job", s.run("scontrol", "show", "job", id), parts...)
	s.awaitNoNodes()
}

func TestSlurm(t *testing.T) {
	isolated(t, slurmPrograms, func(s *site) {
		s.startSlurm()
		good := s.newTraining("good")
		id := s.submit(good.deploy("slurm", "--cpus=1", "--memory=512M", "--http=:7080"))
		status, hosts := good.awaitTraining(0), map[string]bool{}
		for _, n := range status.Nodes {
			host, _, _ := net.SplitHostPort(n.Addr)
			if n.Role != "coordinator" {
				hosts[host] = true
			}
		}
		if len(hosts) < 2 {
			t.Fatalf("the nodes are not on two hosts: %+v", status.Nodes)
		}
		good.signal(status, "ps", syscall.SIGKILL)

		// Preemption comes to this.
		good.preempt(1, func(job.Status) { s.run("scontrol", "requeue", id) })
		good.wantExactCount(2)
		s.wantEnd(id, "JobState=COMPLETED", "Restarts=1", "ExitCode=0:0")
		log := testkit.ReadText(s.path("slurm-" + id + ".out"))
		testkit.WantText(s.T, "the job's output", log, "task 0 exited with 138", "stopping after a checkpoint")
		if strings.Contains(log, "no new checkpoint") {
			t.Fatalf("the stop took no checkpoint:\n%s", log)
		}
	})
}

func TestSlurmWithoutRestarts(t *testing.T) {
	isolated(t, slurmPrograms, func(s *site) {
		s.startSlurm()
		bad := s.newTraining("bad")
		s.wantEnd(s.submit(bad.deploy("slurm", fatalFlag)), "JobState=FAILED", "Restarts=0")
		bad.wantFatalError()

		// With no script of ours, the job file says which tasks are servers. One task is a local cluster.
		plain := s.newTraining("plain")
		s.Setenv("MUSTER_SECRET", rand.Text())
		for _, tasks := range []string{"5", "1"} {
			out := s.path("tasks-" + tasks)
			s.run("srun", "--ntasks="+tasks, s.binary, "run", plain.out+".yaml", "--epochs=20", "--out", out)
			if status, err := job.ReadStatus(out); err != nil || status.State != "succeeded" || status.Progress.ExamplesApplied != 20*rows {
				t.Fatalf("%s tasks left the status %+v and the error %v", tasks, status, err)
			}
			if _, err := os.Stat(out + "/logs/coordinator.log"); (err == nil) != (tasks == "1") {
				t.Fatalf("with %s tasks, looking for a local cluster's log gave %v", tasks, err)
			}
		}
	})
}
