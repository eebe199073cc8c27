package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/jobfile"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

// commandKeys classes the keys outside the sections data, model and train, which package train's tests class.
// Each has a valid value, and the commands that must refuse it after --set because they could not obey it.
var commandKeys = map[string]struct{ value, refusedBy string }{
	"out":                       {"/folder", ""},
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
	"cluster.shared_memory":     {"never", ""},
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
	commands := map[string]flagFilter{
		"run": allFlags, "sweep": allFlags, "coordinator": flagsFor(setting.Coordinator), "deploy": flagsFor(setting.Deploy),
	}
	for _, key := range jobfile.Keys() {
		section, _, _ := strings.Cut(key.Key, ".")
		if slices.Contains([]string{"data", "model", "train", "follow", "kafka", "publish"}, section) {
			continue
		}
		c, classed := commandKeys[key.Key]
		if !classed {
			t.Errorf("%s: add it to commandKeys, and refuse it in each command that cannot obey it", key.Key)
			continue
		}
		set := key.Key + "=" + c.value
		for command, flags := range commands {
			args := []string{"--set", set}
			if command != "run" {
				args = append(args, "--try=model.dim=2,4")
			}
			err := readJob(t, flags, command != "run", args...)
			isRefused := fault.HasReason(err, fault.BadConfig) && strings.Contains(err.Error(), key.Key)
			if want := strings.Contains(c.refusedBy, command); isRefused != want || !want && err != nil {
				t.Errorf("%s --set %s gave %v", command, set, err)
			}
		}
		if _, err := jobfile.ReadingOptions([]string{set}); !fault.HasReason(err, fault.BadConfig) {
			t.Errorf("predict and eval take --set %s with %v", set, err)
		}
	}
}

func TestOneDeclarationServesEveryWayToSetAKey(t *testing.T) {
	resolve := func(t *testing.T, file string, args ...string) jobfile.Settings {
		cmd := &cobra.Command{Use: "command"}
		flags := addJobFlags(cmd, allFlags)
		testkit.NoError(t, cmd.ParseFlags(append(args, "--train=rows.csv")))
		path := filepath.Join(t.TempDir(), "job.yaml")
		testkit.NoError(t, os.WriteFile(path, []byte("data.label: y\n"+file), 0o666))
		src, err := flags.source([]string{path})
		testkit.NoError(t, err)
		start, err := src.Read()
		testkit.NoError(t, err)
		return start.Settings
	}
	for _, s := range jobfile.ClusterTable(new(job.Defaults())) {
		if s.Key == "" || s.Flag == "" {
			continue
		}
		t.Run(s.Key, func(t *testing.T) {
			value := commandKeys[s.Key].value
			want := resolve(t, "", "--"+s.Flag, value)
			if got, _ := want.Table().Find(s.Key); fmt.Sprint(reflect.Indirect(got.Value())) != value {
				t.Errorf("--%s %s gives %v", s.Flag, value, got.Value())
			}
			ways := map[string]jobfile.Settings{"--set": resolve(t, "", "--set", s.Key+"="+value), "file": resolve(t, s.Key+": "+value)}
			// The restart code's variable is read only when the job starts.
			if s.Flag != "restart-exit-code" {
				t.Setenv("MUSTER_"+strings.ToUpper(strings.ReplaceAll(s.Flag, "-", "_")), value)
				ways["variable"] = resolve(t, "")
			}
			for way, got := range ways {
				if !reflect.DeepEqual(got, want) {
					t.Errorf("the %s gives %+v, and the flag %+v", way, got, want)
				}
			}
		})
	}
}
