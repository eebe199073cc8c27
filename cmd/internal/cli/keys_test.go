package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/cmd/internal/jobfile"
	"github.com/muster/muster/internal/fault"
)

// commandKeys classes the keys outside the sections data, model and train, which package train's tests class.
// Each has a valid value, and the commands that must refuse it after --set because they could not obey it.
var commandKeys = map[string]struct{ value, refusedBy string }{
	"out":                       {"folder", ""},
	"seed":                      {"2", ""},
	"cluster.workers":           {"3", ""},
	"cluster.ps":                {"2", ""},
	"cluster.replicas":          {"1", ""},
	"cluster.partitions":        {"8", ""},
	"cluster.slots":             {"2", "coordinator"},
	"cluster.lost_after":        {"9s", ""},
	"cluster.join_timeout":      {"9s", ""},
	"cluster.grace":             {"9s", ""},
	"cluster.max_restarts":      {"2", "coordinator"},
	"cluster.restart_exit_code": {"150", ""},
	"cluster.kernels":           {"go", ""},
	"cluster.wire":              {"bfloat16", ""},
	"cluster.sockets":           {"tcp", "coordinator deploy"},
	"cluster.cache_bytes":       {"1", "coordinator"},
	"cluster.log_level":         {"debug", ""},
	"cluster.log_format":        {"json", ""},
	"checkpoint.every":          {"9s", ""},
	"checkpoint.keep":           {"2", ""},

	"scheduling.default":              {"cached", ""},
	"scheduling.profiles":             {"{a: {load: 1}}", ""},
	"scheduling.profiles.NAME.labels": {"{zone: a}", ""},
	"scheduling.profiles.NAME.prefer": {"{zone: a}", ""},
	"scheduling.profiles.NAME.load":   {"1", ""},
	"scheduling.profiles.NAME.speed":  {"1", ""},
	"scheduling.profiles.NAME.cached": {"1", ""},
	"scheduling.profiles.NAME.scorer": {"", ""},

	"sweep.try":      {"{train.l1: [1, 2]}", "run"},
	"sweep.method":   {"random", "run"},
	"sweep.trials":   {"3", "run"},
	"sweep.parallel": {"2", "run"},
}

func TestEveryKeyIsClassedInEveryCommand(t *testing.T) {
	commands := map[string]string{"run": localFlags, "sweep": localFlags, "coordinator": sharedFlags + " workers", "deploy": deployedFlags}
	for _, key := range jobfile.Keys() {
		section, _, _ := strings.Cut(key.Name, ".")
		if slices.Contains([]string{"data", "model", "train"}, section) {
			continue
		}
		c, classed := commandKeys[key.Name]
		if !classed {
			t.Errorf("%s: add it to commandKeys, and refuse it in each command that cannot obey it", key.Name)
			continue
		}
		set := key.Name + "=" + c.value
		for command, flags := range commands {
			args := []string{"--set", set}
			if command != "run" {
				args = append(args, "--try=model.dim=2,4")
			}
			err := readJob(t, flags, command != "run", args...)
			isRefused := fault.HasReason(err, fault.BadConfig) && strings.Contains(err.Error(), key.Name)
			if want := strings.Contains(c.refusedBy, command); isRefused != want || !want && err != nil {
				t.Errorf("%s --set %s gave %v", command, set, err)
			}
		}
		if _, err := jobfile.ReadingOptions([]string{set}); !fault.HasReason(err, fault.BadConfig) {
			t.Errorf("predict and eval take --set %s with %v", set, err)
		}
	}
}
