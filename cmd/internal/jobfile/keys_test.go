package jobfile

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

func TestChoicesAreThoseThatPassTheChecks(t *testing.T) {
	for _, k := range Keys() {
		if Kind(k) != kindText || strings.Contains(k.Key, "NAME") {
			continue
		}
		given := []string{"data.train=a.csv"}
		if strings.HasPrefix(k.Key, "kafka.") {
			given = []string{"data.train=kafka://127.0.0.1:9092/events", "data.follow=true"}
		}
		_, err := Source{Overrides: sets(t, append(given, k.Key+"=?")...)}.resolve("")
		refusal := strings.ReplaceAll(fmt.Sprint(err), " or ", ", ")
		if len(k.Choices) > 0 && !strings.Contains(refusal, " "+strings.Join(k.Choices, ", ")+", not") ||
			len(k.Choices) == 0 && strings.Contains(refusal, "must be one of") {
			t.Errorf("%s has the choices %q, and refuses another value with: %v", k.Key, k.Choices, err)
		}
	}
}

func TestEveryFieldIsDeclaredOnce(t *testing.T) {
	var s Settings
	var profile coordinator.Profile
	all := slices.Concat(setting.Of(&s.Trainer), ClusterTable(&s.Job), s.Sweep.settings(), launch.ProfileSettings("a", &profile))
	var walk func(name string, v reflect.Value)
	walk = func(name string, v reflect.Value) {
		if strings.HasSuffix(name, ".StatesDefaultRate") {
			// It follows from train.learning_rate.
			return
		}
		if v.Kind() == reflect.Struct {
			for field, inner := range v.Fields() {
				walk(name+"."+field.Name, inner)
			}
		} else if n := len(all.Where(func(k setting.Setting) bool { return k.To == v.Addr().Interface() })); n != 1 {
			t.Errorf("%s has %d declarations", name, n)
		}
	}
	walk("Settings", reflect.ValueOf(&s).Elem())
	walk("Profile", reflect.ValueOf(&profile).Elem())
}

func TestAChildGetsTheSettingsAsTheyWereResolved(t *testing.T) {
	src := Source{Path: filepath.Join(t.TempDir(), "job.yaml"), Flags: job.Defaults()}
	src.Flags.Checkpoint.Every = 0
	src.Overrides = sets(t, "train.l2=0", "data.header=no", "data.test=caf\xe9.csv", "sweep.try.model.dim=2..8")
	src.Overrides = append(src.Overrides,
		Override{Flag: "--checkpoint-every", Key: "checkpoint.every", Parsed: true},
		Override{Flag: "--validation", Key: "data.validation", Items: []string{}})
	save(t, src.Path, sample+"scheduling.profiles.a: {labels: {zone: b}}\n")
	start, err := src.Load(t.TempDir())
	testkit.NoError(t, err)
	testkit.NoError(t, os.Remove(src.Path))
	child, err := Inherit(start.ForChildren(), t.TempDir())
	testkit.NoError(t, err)
	start.run = child.run
	if !reflect.DeepEqual(child, start) || child.Settings.Job.Checkpoint.Every != 0 {
		t.Errorf("the child has %+v, and its supervisor %+v", child, start)
	}
}
