package main

import (
	"os/exec"
	"path/filepath"
	"testing"
)

func TestItFindsTheLineOnALocalCluster(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "regression")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	out, err := exec.CommandContext(t.Context(), binary, "--workers", "3", "--ps", "2", "--pieces", "1000").Output()
	if want := "y = 3.0x -1.0 from 100000 points\n"; err != nil || string(out) != want {
		t.Errorf("got %q, want %q: %v", out, want, err)
	}
}
