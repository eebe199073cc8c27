package discovery

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// FillFlags gives each named flag that is not on the command line the value of MUSTER_NAME.
// It goes on after an error, so that the failure can be recorded in the folder that a later one names.
func FillFlags(flags *pflag.FlagSet, names []string) (first error) {
	for _, name := range names {
		variable := "MUSTER_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		// The restart code has an order of its own: see RestartCode.
		if value := os.Getenv(variable); value != "" && !flags.Changed(name) && name != "restart-exit-code" {
			if err := flags.Set(name, value); err != nil && first == nil {
				first = fmt.Errorf("%s: %w", variable, err)
			}
		}
	}
	return first
}
