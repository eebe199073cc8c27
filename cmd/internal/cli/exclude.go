package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/internal/launch/setting"
)

// excludeFlag wraps the list of --exclude. It notes where the flag stands among the arguments, which is lost once they are parsed.
type excludeFlag struct {
	pflag.Value
	pflag.SliceValue
	flags *pflag.FlagSet
	// place counts the arguments before the first use of the flag that follows DIR. It is 0 if there is none.
	place int
}

func addExcludeFlag(cmd *cobra.Command) *[]string {
	flags := cmd.Flags()
	paths := flags.StringArray("exclude", nil, "leave the pairs of a user and an item in this `FILE` out of the ranking; may be repeated")
	flag := flags.Lookup("exclude")
	flag.Value = &excludeFlag{Value: flag.Value, SliceValue: flag.Value.(pflag.SliceValue), flags: flags}
	// The help would otherwise show an empty list as the default.
	flag.DefValue = ""
	return paths
}

// String returns nothing for an empty list, which is how pflag knows that the flag has no default.
func (f *excludeFlag) String() string { return strings.Join(f.GetSlice(), ",") }

func (f *excludeFlag) Set(path string) error {
	if f.place == 0 {
		f.place = f.flags.NArg()
	}
	return f.Value.Set(path)
}

// checkExcludePlace refuses a FILE after --exclude, since that is also what a shell makes of a glob that was meant for the flag.
func checkExcludePlace(cmd *cobra.Command, args []string) error {
	flag := cmd.Flags().Lookup("exclude")
	if flag == nil {
		return nil
	}
	f, ok := flag.Value.(*excludeFlag)
	if !ok || f.place == 0 || f.place == len(args) {
		return nil
	}
	return setting.Invalid("--exclude takes one name, and %s follows it. To exclude that too, repeat --exclude or put a glob in quotes; "+
		"otherwise name it before --exclude", args[f.place])
}
