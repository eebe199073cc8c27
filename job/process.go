package job

import (
	"cmp"
	"os"
	"runtime/debug"
	"sync/atomic"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/memory"
	"github.com/muster/muster/internal/meter"
	"github.com/muster/muster/internal/rpc"
)

// process is what every role has.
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
	// leading is set once a coordinator has a hub, and httpAddr once the process serves its probes and metrics.
	leading  *atomic.Pointer[leader]
	httpAddr string
	// hostsServers says that the servers start and end with this process.
	hostsServers bool
}

func newProcess(config Config) *process {
	p := &process{config: config, level: zap.NewAtomicLevel(), parent: inherit(), meter: new(meter.Meter), leading: new(atomic.Pointer[leader])}
	// An unknown level is refused by Validate.
	_ = p.level.UnmarshalText([]byte(config.Cluster.LogLevel))
	core := p.logTo(os.Stderr, p.level)
	if p.parent != nil && p.parent.console != nil {
		core = zapcore.NewTee(core, p.logTo(p.parent.console, p.warnings()))
	}
	p.log = zap.New(core)
	p.network = &rpc.Network{Insecure: config.Access.Insecure, Advertise: config.Access.Advertise, Log: p.log, Meter: p.meter}
	if p.parent != nil {
		p.network.Sockets = p.parent.Sockets
	}
	return p
}

// fitContainer keeps a worker's cache, and the garbage of any role but a server, within a container's memory.
// A server watches its own, and Go itself fits the threads to the processors.
func (p *process) fitContainer() {
	limit, c := memory.Container(), &p.config.Cluster
	if p.parent != nil {
		limit /= int64(c.Workers)
	}
	if limit == 0 || p.config.Role == fault.Server {
		return
	}
	if p.config.Role == fault.Worker && c.CacheBytes > limit/4 {
		c.CacheBytes = limit / 4
		p.log.Info("the cache is cut to fit the container", zap.Int64("cache_bytes", c.CacheBytes))
	}
	if os.Getenv("GOMEMLIMIT") == "" && p.parent == nil {
		debug.SetMemoryLimit(limit / 10 * 9)
	}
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
