package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strconv"
	"time"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/job"
)

// crowdSize holds the figures for one size of crowd. The coordinator measures all but Rejoined and CrowdCores.
type crowdSize struct {
	Workers int `json:"workers"`
	Servers int `json:"servers"`
	// Join runs from the coordinator's start until every worker takes closures.
	Join        figure           `json:"join_s"`
	JoinCPU     figure           `json:"join_cpu_s"`
	Resident    figure           `json:"idle_resident_mib"`
	Peak        figure           `json:"peak_mib"`
	Goroutines  int              `json:"goroutines"`
	StatusBytes int64            `json:"status_bytes"`
	Phases      map[string]phase `json:"phases"`
	// Rejoined exceeds Killed if nodes were lost for no good reason.
	Killed   int `json:"killed"`
	Rejoined int `json:"rejoined"`
	// CrowdCores is what the simulation took of the same machine.
	CrowdCores figure `json:"crowd_cores"`
	// PerCore extrapolates how many workers, with every slot busy in a pass, would take one core of the coordinator.
	PerCore figure `json:"workers_per_core"`
}

type phase struct {
	Closures int    `json:"closures,omitempty"`
	Wall     figure `json:"wall_s"`
	Cores    figure `json:"cores"`
	// PerClosure is the CPU time beyond that of idling.
	PerClosure figure `json:"us_per_closure,omitempty"`
	// Profiled is the CPU seconds by activity. The sockets' share of each is under "other".
	Profiled map[string]figure `json:"profiled_cpu_s"`
}

var coordinatorActivities = []activity{
	{"status", []string{"keepPublishing"}},
	{"trims", []string{"keepTidy", "client.(*Cluster).Each"}},
	{"pings", []string{"client.(*link).watch"}},
	{"gossip", []string{"memberlist"}},
	{"sched", []string{"internal/coord/sched."}},
	collecting,
}

// crowdProgram is the program of a crowd's coordinator.
type crowdProgram struct {
	crowdConfig
	c    *coordinator.Coordinator
	step *closure.Func[behaviour, struct{}]
	size crowdSize
}

func runCoordinator(encodedConfig string) int {
	started := time.Now()
	d := crowdProgram{step: registerSimulated()}
	config := job.Defaults()
	if err := json.Unmarshal([]byte(encodedConfig), &d.crowdConfig); err != nil {
		return job.Refuse(config, err)
	}
	config.Role, config.Out, config.Cluster.Servers, config.Cluster.LostAfter = pb.RoleCoordinator, d.Folder, d.servers(), d.LostAfter
	config.Cluster.JoinTimeout, config.Checkpoint.Every = patience, 0
	// The simulated nodes stand for many machines, which would not share one's processors for their TLS.
	config.Access.Insecure = true
	return job.Run(config, func(ctx context.Context, c *coordinator.Coordinator) error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		d.c = c
		if err := d.awaitWorkers(ctx); err != nil {
			return err
		}
		d.size = crowdSize{
			Workers: d.Workers, Servers: d.servers(),
			Join: seconds(time.Since(started)), JoinCPU: seconds(meter.ProcessorTime()), Phases: map[string]phase{},
		}
		if err := d.runPhases(ctx); err != nil {
			return err
		}
		return printLine(d.size)
	})
}

func (d *crowdProgram) awaitWorkers(ctx context.Context) error {
	return until(ctx, func() bool { return d.c.Workers() == d.Workers })
}

func (d *crowdProgram) runPhases(ctx context.Context) error {
	// The rush of joining has to die down first.
	if err := sleep(ctx, 2*d.Takes); err != nil {
		return err
	}
	if err := d.measure("idle", 0, func(int) error { return sleep(ctx, 5*d.Takes) }); err != nil {
		return err
	}
	status, err := os.Stat(filepath.Join(d.Folder, "status.json"))
	if err != nil {
		return err
	}
	size, slots := &d.size, d.Workers*d.Slots
	size.Resident, size.Goroutines, size.StatusBytes = figure(meter.MemoryOf(os.Getpid()).Resident), runtime.NumGoroutine(), status.Size()
	if err := d.measure("by_hand", 4*slots, func(n int) error { return d.byHand(ctx, n) }); err != nil {
		return err
	}
	size.Killed = max(d.Workers/10, 1)
	for _, p := range []struct {
		name, profile string
		pieces        int
		behaviour     func(piece int) behaviour
	}{
		{"pass", "", 4 * slots, d.plain},
		{"cached_profile", "cached", 2 * slots, d.plain},
		{"stragglers", "", slots / 2, func(int) behaviour { return behaviour{Takes: d.Takes, Stalls: true} }},
		{"kills", "", size.Killed, func(int) behaviour { return behaviour{Takes: d.Takes, Kills: true} }},
	} {
		pass := coordinator.Pass{Name: p.name, Pieces: p.pieces, Profile: p.profile, Locality: strconv.Itoa}
		run := func(int) error { return coordinator.RunPass(ctx, d.c, pass, d.step, p.behaviour, nil) }
		if err := d.measure(p.name, p.pieces, run); err != nil {
			return err
		}
	}
	busy := figure(slots) / seconds(d.Takes) * size.Phases["pass"].PerClosure / 1e6
	size.PerCore, size.Peak = figure(d.Workers)/(size.Phases["idle"].Cores+busy), figure(meter.MemoryOf(os.Getpid()).Peak)
	return d.awaitWorkers(ctx)
}

// plain returns a closure that takes from 0.5 to 1.5 times the average, so that closures finish out of order.
func (d *crowdProgram) plain(piece int) behaviour {
	return behaviour{Takes: time.Duration(float64(d.Takes) * (1 + effect(uint64(piece))/2))}
}

func (d *crowdProgram) byHand(ctx context.Context, closures int) error {
	for i := range closures {
		if _, err := coordinator.Schedule(ctx, d.c, d.step, d.plain(i)); err != nil {
			return err
		}
	}
	return d.c.Join(ctx)
}

func (d *crowdProgram) measure(name string, closures int, run func(closures int) error) error {
	var profile bytes.Buffer
	if err := pprof.StartCPUProfile(&profile); err != nil {
		return err
	}
	started, used := time.Now(), meter.ProcessorTime()
	err := run(closures)
	p := phase{Closures: closures, Wall: seconds(time.Since(started)), Profiled: map[string]figure{}}
	p.Cores = seconds(meter.ProcessorTime()-used) / p.Wall
	pprof.StopCPUProfile()
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if closures > 0 {
		p.PerClosure = (p.Cores - d.size.Phases["idle"].Cores) * p.Wall * 1e6 / figure(closures)
	}
	if d.Profiles != "" {
		if err := os.WriteFile(filepath.Join(d.Profiles, fmt.Sprintf("%d-%s.pprof", d.Workers, name)), profile.Bytes(), 0o666); err != nil {
			return err
		}
	}
	d.size.Phases[name] = p
	return apportion(&profile, coordinatorActivities, "other", p.Profiled)
}
