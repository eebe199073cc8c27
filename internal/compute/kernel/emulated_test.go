//go:build linux && !arm64 && !race

package kernel

import (
	"bytes"
	"os"
	"os/exec"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestEverythingPassesOnAnEmulatedARM64(t *testing.T) {
	emulator, err := exec.LookPath("qemu-aarch64")
	if err != nil {
		testkit.SkipOrFail(t, "this needs qemu-aarch64, from Debian's qemu-user")
	}
	command := exec.CommandContext(t.Context(), "go", "test", "-v", "-vet=off", "-exec", emulator, ".", "-rapid.checks=20")
	command.Env = append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	output, err := command.CombinedOutput()
	if err != nil || !bytes.Contains(output, []byte("--- PASS: TestProductsMatchPlainGo/neon")) {
		t.Errorf("%v\n%s", err, output)
	}
}
