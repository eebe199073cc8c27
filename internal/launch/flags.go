package launch

import (
	"flag"
	"os"

	"github.com/spf13/pflag"

	"github.com/muster/muster/internal/launch/setting"
)

// AddFlags defines flags that set c's fields, with their present values as
// defaults. A flag that stands for a key of the job file has that key as its annotation "key".
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	c.Settings().AddFlags(flags)
	// These keys belong to the commands' job files alone, and to no section of a Config.
	flags.Lookup("out").Annotations, flags.Lookup("seed").Annotations = nil, nil
}

// parse reads the command line, with the program's own flags, and then MUSTER_NAME for each flag of ours that was not given.
func (c *Config) parse(args []string) error {
	ours := pflag.NewFlagSet("", pflag.ContinueOnError)
	c.AddFlags(ours)
	setting.RefuseRepeats(ours)
	all := pflag.NewFlagSet(programName(), pflag.ContinueOnError)
	all.SetOutput(os.Stdout)
	all.AddFlagSet(ours)
	all.AddFlagSet(pflag.CommandLine)
	all.AddGoFlagSet(flag.CommandLine)
	if err := all.Parse(args); err != nil {
		return err
	}
	// The program may have arguments too, and finds them in flag.Args.
	if err := flag.CommandLine.Parse(append([]string{"--"}, all.Args()...)); err != nil {
		return err
	}
	if err := c.Settings().ReadEnvironment(ours); err != nil {
		return err
	}
	return c.fromScheduler(ours.Changed("ps"))
}
