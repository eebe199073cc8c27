package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "status DIR", Short: "Show how the job in a folder is doing, or why it failed", Args: arguments("DIR"),
		Example: "  muster status clicks\n  muster status clicks --json | jq .progress",
	}
	asJSON := cmd.Flags().Bool("json", false, "print status.json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		status, err := job.ReadStatus(args[0])
		if err != nil {
			return err
		}
		if !*asJSON {
			showStatus(console.New(cmd.OutOrStdout()), status)
			return nil
		}
		if status.Stale() {
			console.New(cmd.ErrOrStderr()).Line("muster: %s", describeStale(status))
		}
		return printJSON(cmd, status)
	}
	return cmd
}

func printJSON[T any](cmd *cobra.Command, value T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(forTerminal(cmd.OutOrStdout()), "%s\n", text)
	}
	return err
}

func describeStale(s job.Status) string {
	return fmt.Sprintf("this status is stale: it was last written %s ago on %s, so its writer was killed or is frozen; "+
		"the job's own command resumes it",
		time.Since(s.Updated).Round(time.Second), s.Host)
}

func showStatus(out *console.Console, s job.Status) {
	field := func(name, value string) {
		for line := range strings.Lines(value) {
			out.Block(fmt.Sprintf("%-14s", name), line)
			name = ""
		}
	}
	if s.Stale() {
		field("state", s.State+" (stale)")
		field("warning", describeStale(s))
	} else {
		field("state", s.State)
	}
	if s.Error != nil {
		field("reason", s.Error.Reason)
		field("message", s.Error.Message)
	}
	field("waiting", s.Waiting)
	field("config_error", s.ConfigError)
	if s.Following != nil {
		showFollowing(field, s, time.Now())
	} else {
		showProgress(field, s)
	}
	if n := s.Progress.BadRows; n > 0 {
		field("bad rows", console.Count(n)+" skipped")
	}
	field("test", withNotes(train.Metrics(s.Metrics).String(), s.MetricNotes))
	field("restarts", strconv.Itoa(s.Restarts))
	field("resumed", s.Resumed)
	field("checkpoint", s.Checkpoint)
	field("partitions", describePartitions(s.Partitions))
	if s.CheckpointError != "" {
		field("warning", "the last checkpoint failed: "+s.CheckpointError)
	}
	if s.Fallbacks > 0 {
		field("fallbacks", console.Count(s.Fallbacks)+" closures took the default route, as their scheduling profile failed")
	}
	field("updated", s.Updated.Local().Format(time.DateTime+" MST"))
	showNodes(out, s.Nodes)
	showTrials(out, s.Trials)
	if s.Error != nil && launch.StackExplains(s.Error) {
		out.Line("stack")
		out.Block("  ", s.Error.Stack)
	}
}

func describePartitions(p *job.Partitions) string {
	if p == nil {
		return ""
	}
	text := fmt.Sprintf("%d, of which %d have only one copy", p.Total, p.SingleCopy)
	if p.MoveError != "" {
		text += "; cannot be moved: " + p.MoveError
	} else if p.Moving {
		text += "; copying"
	}
	return text
}

func showNodes(out *console.Console, nodes []job.Node) {
	if len(nodes) == 0 {
		return
	}
	var rows [][]string
	for _, n := range nodes {
		var labels []string
		if n.Role == "ps" {
			labels = append(labels, fmt.Sprint(n.Partitions, " partitions"))
		}
		for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
			labels = append(labels, key+"="+n.Labels[key])
		}
		rows = append(rows, []string{n.Role, fmt.Sprint("pid ", n.PID), n.Addr, strings.Join(labels, " ")})
	}
	out.Line("nodes")
	out.Table("  ", rows)
}

func showTrials(out *console.Console, trials []job.Trial) {
	if len(trials) == 0 {
		return
	}
	var rows [][]string
	for i, t := range trials {
		rows = append(rows, []string{strconv.Itoa(i + 1), train.Trial{Params: t.Params}.String(), describeTrial(t)})
	}
	out.Line("trials")
	out.Table("  ", rows)
}
