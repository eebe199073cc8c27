package discovery

import (
	"os"
	"strconv"
	"strings"
)

// defaultRestartCode asks for a restart unless another exit code is chosen.
const defaultRestartCode = 138

// RestartCode returns the unchecked text of the exit code that asks for a restart, and where it
// came from: the setting, or else the environment, or else the default.
func RestartCode(set *int) (source, text string) {
	if set != nil {
		return "--restart-exit-code", strconv.Itoa(*set)
	}
	for _, name := range []string{"MUSTER_RESTART_EXIT_CODE", "TF_CLIENT_NON_FATAL_RESTART_EXIT_CODE"} {
		if text := strings.TrimSpace(os.Getenv(name)); text != "" {
			return name, text
		}
	}
	return "the default", strconv.Itoa(defaultRestartCode)
}
