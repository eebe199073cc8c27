package launch

import "testing"

func TestOnlyTheRuntimesOwnWordsMakeACrashOneOfMemory(t *testing.T) {
	for log, want := range map[string]bool{
		"  fatal error: runtime: out of memory\n  \n  runtime stack:":   true,
		"  fatal error: out of memory allocating heap arena map":        true,
		"  fatal error: runtime: cannot allocate memory":                true,
		"  ERROR out of memory\n  fatal error: concurrent map writes":   false,
		"  panic: the program's own text says that it is out of memory": false,
	} {
		if allocationFailed(log) != want {
			t.Errorf("%q: want %v", log, want)
		}
	}
}
