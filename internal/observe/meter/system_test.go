package meter

import (
	"math"
	"os"
	"runtime"
	"testing"
)

func TestMemoryIsKnownOnlyForALiveProcess(t *testing.T) {
	own := MemoryOf(os.Getpid())
	if runtime.GOOS == "linux" && !(own.Anonymous > 0 && own.Anonymous < own.Resident && own.Resident <= own.Peak) {
		t.Errorf("this process has %+v", own)
	}
	if gone := MemoryOf(math.MaxInt32); !math.IsNaN(gone.Resident) {
		t.Errorf("a process that does not exist has %+v", gone)
	}
	if bytes := resident(); bytes < 1<<20 {
		t.Errorf("%d bytes are resident", bytes)
	}
}
