package job

import (
	"os"
	"sync/atomic"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/muster/muster/internal/meter"
)

// process is what every role has.
type process struct {
	config Config
	log    *zap.Logger
	level  zap.AtomicLevel
	// parent is set in a supervisor's child.
	parent *parent
	meter  *meter.Meter
	// leading is set once a coordinator has a hub, and httpAddr once the process serves its probes and metrics.
	leading  *atomic.Pointer[leader]
	httpAddr string
}

func newProcess(config Config) *process {
	p := &process{config: config, level: zap.NewAtomicLevel(), parent: inherit(), meter: new(meter.Meter), leading: new(atomic.Pointer[leader])}
	// An unknown level is refused by Validate.
	_ = p.level.UnmarshalText([]byte(config.Cluster.LogLevel))
	core := logTo(os.Stderr, p.level)
	if p.parent != nil && p.parent.console != nil {
		core = zapcore.NewTee(core, logTo(p.parent.console, p.warnings()))
	}
	p.log = zap.New(core)
	return p
}

// warnings is the level of what a local cluster shows on the terminal.
func (p *process) warnings() zapcore.LevelEnabler {
	return zap.LevelEnablerFunc(func(level zapcore.Level) bool { return level >= zap.WarnLevel && p.level.Enabled(level) })
}

// logTo never samples, so no line is dropped.
func logTo(file *os.File, level zapcore.LevelEnabler) zapcore.Core {
	format := zap.NewDevelopmentEncoderConfig()
	format.ConsoleSeparator = " "
	return zapcore.NewCore(zapcore.NewConsoleEncoder(format), zapcore.Lock(file), level)
}
