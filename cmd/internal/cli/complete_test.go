package cli

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/testing/testkit"
)

var flagInExample = regexp.MustCompile(` --([a-z-]+)`)

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	// Building commands sets a variable of cobra's, so it comes before the test turns parallel.
	all := everyCommand()
	d := newDesk(t)
	for _, cmd := range all {
		path := cmd.CommandPath()
		if cmd.Short == "" || !strings.Contains(cmd.Example, path) {
			t.Errorf("%s lacks a summary, or an example of itself", path)
		}
		d.run(0, path+" --help").says("Usage:\n  "+path, "Examples:\n"+cmd.Example)
		for line := range strings.Lines(cmd.Example) {
			_, rest, found := strings.Cut(line, cmd.Root().Name()+" ")
			rest, _, _ = strings.Cut(rest, "|")
			rest, _, _ = strings.Cut(rest, "&&")
			shown, _, err := cmd.Root().Find(strings.Fields(rest))
			d.check(err)
			for _, match := range flagInExample.FindAllStringSubmatch(" "+rest, -1) {
				if found && shown.Flag(match[1]) == nil {
					t.Errorf("%s has no flag --%s, as in the example %q", shown.CommandPath(), match[1], line)
				}
			}
		}
	}
}

func TestCompletions(t *testing.T) {
	const (
		words   = cobra.ShellCompDirectiveNoFileComp
		keys    = words | cobra.ShellCompDirectiveNoSpace
		files   = cobra.ShellCompDirectiveDefault
		folders = cobra.ShellCompDirectiveFilterDirs
	)
	for _, c := range []struct {
		typed, offers string
		directive     cobra.ShellCompDirective
	}{
		{"muster pre", "predict", words},
		{"muster run --chec", "--checkpoint-every", words},
		{"muster run ", "yaml yml", cobra.ShellCompDirectiveFilterFileExt},
		{"muster run --model ", "deepfm fm linear mf mlp towers", words},
		{"muster run --epochs ", "", words},
		{"muster run --train ", "", files},
		{"muster run --out ", "", folders},
		{"muster run --set checkpoint.", "checkpoint.every= checkpoint.keep=", keys},
		{"muster run --set train.mode=", "train.mode=async train.mode=sync", words},
		{"muster sweep --try train.mode=sync,", "train.mode=sync,async train.mode=sync,sync", words},
		{"muster sweep --try data.", "", keys},
		{"muster predict --set data.t", "data.task=", keys},
		{"muster predict --set data.g", "", keys},
		{"muster eval --set data.g", "data.group=", keys},
		{"muster eval --report ", "html htm", cobra.ShellCompDirectiveFilterFileExt},
		{"muster export shop a.csv ", "", files},
		{"muster inspect a.csv ", "", files},
		{"muster inspect --set data.la", "data.label= data.labels=", keys},
		{"muster inspect --task ", "binary multiclass regression retrieval", words},
		{"muster predict ", "", folders},
		{"muster predict clicks a.csv ", "", files},
		{"muster status clicks ", "", words},
		{"muster bench r", "recovery roundtrip", words},
		{"muster bench noop --wire ", "float32 bfloat16", words},
		{"coordinator --mode ", "async sync", words},
		{"worker --log-level ", "debug info warn error", words},
		{"ps --secret-file ", "", files},
	} {
		program, rest, _ := strings.Cut(c.typed, " ")
		root, out := programs[program](), &strings.Builder{}
		root.SetOut(out)
		root.SetErr(&strings.Builder{})
		Execute(root, append([]string{cobra.ShellCompNoDescRequestCmd}, strings.Split(rest, " ")...))
		if want := append(strings.Fields(c.offers), fmt.Sprint(":", c.directive)); !slices.Equal(strings.Fields(out.String()), want) {
			t.Errorf("%q offers %q, want %q", c.typed, out, want)
		}
	}
}

// Each script loads the completion into a real shell, and prints what it offers for the line in $LINE.
var shells = map[string]string{
	"bash": `source /usr/share/bash-completion/bash_completion && source <(muster completion bash)
		COMP_LINE=$LINE COMP_POINT=${#LINE} COMP_WORDS=($LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
		__start_muster; echo "${COMPREPLY[@]}"`,
	"fish": `muster completion fish | source; complete --do-complete $LINE`,
	// Only zsh's line editor completes, so a stand-in for its _describe prints the offers.
	"zsh": `compdef() {}; _describe() { print -l $completions }; source <(muster completion zsh)
		words=(${=LINE}); CURRENT=$#words; _muster`,
}

func TestShellsComplete(t *testing.T) {
	for shell, script := range shells {
		t.Run(shell, func(t *testing.T) {
			_, err := exec.LookPath(shell)
			if shell == "bash" && err == nil {
				_, err = os.Stat("/usr/share/bash-completion/bash_completion")
			}
			if err != nil {
				testkit.SkipOrFail(t, err.Error())
			}
			d := newDesk(t)
			self, err := os.Executable()
			d.check(err)
			d.check(os.Symlink(self, d.path("muster")))
			cmd := exec.CommandContext(t.Context(), shell, "-c", script)
			cmd.Dir, cmd.Env = d.dir, []string{
				"PATH=" + d.dir + ":" + os.Getenv("PATH"), "HOME=" + d.dir, commandVariable + "=muster", "LINE=muster run --model dee",
			}
			if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "deepfm") {
				t.Errorf("it offers %q: %v", out, err)
			}
		})
	}
}
