package job

import (
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/muster/muster/internal/fault"
)

// process is what every role has.
type process struct {
	config Config
	log    *zap.Logger
	level  zap.AtomicLevel
	// parent is set in a supervisor's child.
	parent *parent
}

func newProcess(config Config) *process {
	p := &process{config: config, level: zap.NewAtomicLevel(), parent: inherit()}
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

// makeFolder creates the job's folder, and makes its path absolute for the servers.
func (p *process) makeFolder() (temporary bool, err error) {
	out := p.config.Out
	if temporary = out == ""; temporary {
		out, err = os.MkdirTemp("", "muster-")
	} else {
		err = os.MkdirAll(out, 0o777)
	}
	if err == nil {
		p.config.Out, err = filepath.Abs(out)
	}
	if err != nil {
		return false, fault.Unwritable(err)
	}
	return temporary, nil
}

func checkFolderName(out string) error {
	if strings.Contains(out, "://") {
		return badConfig("--out: must be a folder of the file system, not %q", out)
	}
	return nil
}
