package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/cmd/internal/jobfile"
	"github.com/muster/muster/internal/launch/setting"
)

// addCompletions teaches the shell every command's arguments and flags. It goes by
// the placeholders in their help, such as DIR and FILE, so a new one needs nothing here.
func addCompletions(cmd *cobra.Command) {
	if cmd.ValidArgs == nil && cmd.ValidArgsFunction == nil && !cmd.HasSubCommands() {
		cmd.ValidArgsFunction = completeArgument
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		complete := func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return completeFlag(cmd, flag, typed)
		}
		// It fails only for a flag with a completion of its own.
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete)
	})
	for _, sub := range cmd.Commands() {
		addCompletions(sub)
	}
}

func completeArgument(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	placeholders := strings.Fields(cmd.Use)[1:]
	for i, placeholder := range placeholders {
		if strings.HasPrefix(placeholder, "-") {
			break
		}
		if i == len(args) || strings.Contains(placeholder, "...") {
			return completePlaceholder(strings.Trim(placeholder, "[]."))
		}
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

func completePlaceholder(placeholder string) ([]string, cobra.ShellCompDirective) {
	switch {
	case placeholder == "DIR" || placeholder == "FOLDER":
		return nil, cobra.ShellCompDirectiveFilterDirs
	case placeholder == "FILE" || placeholder == "PATH":
		return nil, cobra.ShellCompDirectiveDefault
	case placeholder == "JOB.yaml":
		return []string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt
	case placeholder == "FILE.html":
		return []string{"html", "htm"}, cobra.ShellCompDirectiveFilterFileExt
	case strings.Contains(placeholder, "|"):
		return strings.Split(placeholder, "|"), cobra.ShellCompDirectiveNoFileComp
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

func completeFlag(cmd *cobra.Command, flag *pflag.Flag, typed string) ([]string, cobra.ShellCompDirective) {
	placeholder, _ := pflag.UnquoteUsage(flag)
	keys := jobfile.Keys()
	switch {
	case flag.Name == "try":
		return completeSetting(keys.Where(jobfile.Varies), typed)
	case flag.Name == "set" && cmd.Flags().Lookup("train") == nil:
		taken := func(k setting.Setting) bool { return jobfile.ReadsFiles(k) && takesKey(cmd, k.Key) }
		return completeSetting(keys.Where(taken), typed)
	case flag.Name == "set":
		return completeSetting(keys, typed)
	}
	// A command with no job file may have a flag of the cluster's too.
	if k, _ := keys.Find(cmp.Or(keyOf(flag), "cluster."+flag.Name)); k.Choices != nil {
		return k.Choices, cobra.ShellCompDirectiveNoFileComp
	}
	return completePlaceholder(placeholder)
}

// keyOf returns the key of the job file that a flag stands for, or "".
func keyOf(flag *pflag.Flag) string { return strings.Join(flag.Annotations[setting.KeyAnnotation], "") }

// completeSetting offers KEY=, and after that the key's choices.
func completeSetting(keys setting.Table, typed string) (offers []string, _ cobra.ShellCompDirective) {
	name, _, hasValue := strings.Cut(typed, "=")
	for _, k := range keys {
		switch {
		case hasValue && k.Key == name:
			// What stands before the last comma stays, as --try takes a list.
			before := typed[:max(len(name), strings.LastIndexByte(typed, ','))+1]
			for _, choice := range k.Choices {
				offers = append(offers, before+choice)
			}
		case !hasValue && strings.HasPrefix(k.Key, typed) && jobfile.Kind(k) != "map" && !strings.Contains(k.Key, "NAME"):
			offers = append(offers, cobra.CompletionWithDesc(k.Key+"=", strings.ReplaceAll(k.Summary(), "`", "")))
		}
	}
	if hasValue {
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
	return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}
