package testkit

import (
	"fmt"
	"os"
	"testing"
)

// RunWithOwnConfig runs the tests with a temporary config folder, so that their jobs make no secret in the real one.
func RunWithOwnConfig(m *testing.M) int {
	folder, err := os.MkdirTemp("", "muster-config-")
	if err == nil {
		defer os.RemoveAll(folder)
		err = os.Setenv("XDG_CONFIG_HOME", folder)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}
