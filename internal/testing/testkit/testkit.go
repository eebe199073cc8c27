// Package testkit holds the small helpers that tests share. Of Muster it imports only package compute, so any test can use it.
package testkit

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

// NoError ends the test on an error.
func NoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must returns a value whose error is not the point of the test. It panics, so any goroutine can call it.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// SkipOrFail skips a test because the machine lacks something. In CI, which must have everything, it fails the test.
func SkipOrFail(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// WantText ends the test unless a text has every part.
func WantText(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

// ReadText returns a file's text, or "" if it cannot be read, as before it exists.
func ReadText(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

// ExitCode returns an ended process's code as a shell would.
func ExitCode(state *os.ProcessState) int {
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
