package launch

import (
	"cmp"
	"math"
	"os"
	"runtime/debug"
	"sync/atomic"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/muster/muster/internal/compute/memory"
	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/transport/rpc"
)

// process holds what every role has: its settings, its log and its way onto the network.
type process struct {
	config Config
	log    *zap.Logger
	level  zap.AtomicLevel
	// parent is set in a supervisor's child.
	parent  *parent
	meter   *meter.Meter
	network *rpc.Network
	// secret is what the network's keys were derived from, if they were.
	secret []byte
	// leading is set once a coordinator takes nodes, and httpAddr once the process serves its probes and metrics.
	leading  *atomic.Pointer[leader]
	httpAddr string
	// hostsServers says that the servers start and end with this process.
	hostsServers bool
}

func newProcess(config Config) *process {
	p := &process{
		config: config, level: zap.NewAtomicLevel(), parent: inherit(), meter: new(meter.Meter), leading: new(atomic.Pointer[leader]),
	}
	// An unknown level is refused by Validate.
	_ = p.level.UnmarshalText([]byte(config.Cluster.LogLevel))
	core := p.logTo(os.Stderr, p.level)
	if p.parent != nil && p.parent.console != nil {
		core = zapcore.NewTee(core, p.logTo(p.parent.console, p.warnings()))
	}
	p.log = zap.New(core)
	p.network = &rpc.Network{Insecure: config.Access.Insecure, Advertise: config.Access.Advertise, Log: p.log, Meter: p.meter}
	p.network.SharedMemory = config.Cluster.SharedMemory == "auto"
	if p.parent != nil {
		p.network.Sockets = p.parent.Sockets
	}
	return p
}

// fitContainer bounds a worker's cache, and keeps the garbage of any role but a server within what the container
// has left, until stop is called. A server watches its own memory, and Go itself fits the threads to the processors.
func (p *process) fitContainer() (stop func()) {
	container, c := memory.Container(), &p.config.Cluster
	share := cmp.Or(container, math.MaxInt64)
	if p.parent != nil {
		share /= int64(c.Workers)
	}
	// A negative argument only reads GOMEMLIMIT.
	share = min(share, debug.SetMemoryLimit(-1))
	if p.config.Role == pb.RoleWorker && c.CacheBytes > share/4 {
		c.CacheBytes = share / 4
		p.log.Info("the cache is cut to fit the memory limit", zap.Int64("cache_bytes", c.CacheBytes))
	}
	if container == 0 || p.config.Role == pb.RoleServer || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	return memory.FitGarbage()
}

// warnings is the level of what a local cluster shows on the terminal.
func (p *process) warnings() zapcore.LevelEnabler {
	return zap.LevelEnablerFunc(func(level zapcore.Level) bool { return level >= zap.WarnLevel && p.level.Enabled(level) })
}

// logTo never samples, so no line is dropped.
func (p *process) logTo(file *os.File, level zapcore.LevelEnabler) zapcore.Core {
	if !p.logsJSON() {
		format := zap.NewDevelopmentEncoderConfig()
		format.ConsoleSeparator = " "
		return zapcore.NewCore(zapcore.NewConsoleEncoder(format), zapcore.Lock(file), level)
	}
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime, format.EncodeDuration = zapcore.RFC3339NanoTimeEncoder, zapcore.StringDurationEncoder
	core := zapcore.NewCore(zapcore.NewJSONEncoder(format), zapcore.Lock(file), level)
	return core.With([]zap.Field{zap.String("role", cmp.Or(p.config.Role, "supervisor"))})
}

func (p *process) logsJSON() bool { return p.config.Cluster.LogFormat == "json" }
