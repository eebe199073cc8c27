package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/testing/testkit"
)

func eachCommand(visit func(*cobra.Command)) {
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		visit(cmd)
		for _, sub := range cmd.Commands() {
			walk(sub)
		}
	}
	for _, program := range programs {
		root := program()
		refuseRepeats(root)
		walk(root)
	}
}

func TestNoFlagOfAnyCommandDropsItsFirstValue(t *testing.T) {
	samples := map[string][2]string{"bool": {"true", "false"}, "duration": {"1s", "2s"}, "stringToString": {"a=1", "a=2"}}
	eachCommand(func(cmd *cobra.Command) {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			values, special := samples[f.Value.Type()]
			if !special {
				values = [2]string{"3", "4"}
			}
			for range 2 {
				if err := f.Value.Set(values[0]); err != nil {
					t.Errorf("%s --%s: the same value is refused: %v", cmd.CommandPath(), f.Name, err)
				}
			}
			err := f.Value.Set(values[1])
			if list, ok := f.Value.(pflag.SliceValue); ok && err == nil && list.GetSlice()[0] == values[0] {
				return
			}
			if err == nil || !strings.Contains(err.Error(), "takes one value") {
				t.Errorf("%s --%s: a second value gives %v", cmd.CommandPath(), f.Name, err)
			}
		})
	})
}

// readJob reads a command line as a command that trains would, and starts nothing.
func readJob(t *testing.T, filter flagFilter, sweeps bool, args ...string) error {
	t.Helper()
	cmd := &cobra.Command{Use: "command"}
	flags := addJobFlags(cmd, filter)
	if sweeps {
		cmd.Flags().StringArray("try", nil, tryUsage)
	}
	if err := cmd.ParseFlags(append([]string{"--train=rows.csv"}, args...)); err != nil {
		t.Fatal(err)
	}
	src, err := flags.source(nil)
	if err == nil {
		_, err = src.Read()
	}
	return err
}

func TestACommandLineLosesNoSetting(t *testing.T) {
	refused := map[string]string{
		"--set model.dim=2 --set model.dim=4":            "given twice",
		"--set data.ignore=a --set data.ignore=b":        "given twice",
		"--set cluster.slots=2":                          "cluster.slots is for a local cluster",
		"--set sweep.trials=3":                           "say what to try",
		"--model linear --try model.dim=2,4":             "model.dim: a linear model",
		"--epochs 2 --set train.patience=2":              "train.patience",
		"--set model.dim=4 --try model.type=linear,fm":   "",
		"--set model.dim=2 --set model.dim=2":            "",
		"--set model.dim=2 --set model.hidden=4":         "",
		"--label a --label a --ignore b --ignore c":      "",
		"--epochs 2 --set train.epochs=3":                "",
		"--set sweep.trials=3 --try model.dim=2..8":      "",
		"--epochs 2 --try train.schedule=plateau,linear": "",
	}
	for _, flag := range trainerFlags() {
		if _, isSwitch := flag.To.(*bool); !isSwitch && !isList(flag) {
			refused["--"+flag.Flag+" 1 --"+flag.Flag+" 2"] = "--" + flag.Flag + ` takes one value, and is given twice: as "1" and as "2"`
		}
	}
	for line, text := range refused {
		err := readJob(t, flagsFor(setting.Coordinator), true, strings.Fields(line)...)
		if text == "" && err != nil || text != "" && (!fault.HasReason(err, fault.BadConfig) || !strings.Contains(err.Error(), text)) {
			t.Errorf("%s: got %v, want %q", line, err, text)
		}
	}
}

func TestTheBinariesRefuseAFlagThatIsGivenTwice(t *testing.T) {
	d := newDesk(t)
	for line, text := range map[string]string{
		"muster run --train rows.csv --label shop --label y":                                    `given twice: as "shop" and as "y"`,
		"muster run --train rows.csv --label y --seed 1 --seed 2":                               `also given as "1"`,
		"muster eval model rows.csv --compare a --compare b":                                    `also given as "a"`,
		"muster predict model rows.csv --set data.dates=day_first --set data.dates=month_first": "given twice",
	} {
		testkit.WantText(t, line, d.run(2, line).stderr(), text)
	}
}
