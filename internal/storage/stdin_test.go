package storage

import (
	"context"
	"io"
	"strings"
	"testing"
)

func stdinWith(t *testing.T, in io.Reader) context.Context {
	ctx, release, err := WithStdin(t.Context(), in)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = release() })
	return ctx
}

func TestStandardInputIsKeptOnlyUntilItsLastPass(t *testing.T) {
	text := strings.Repeat("0123456789", 100_000)
	ctx := stdinWith(t, strings.NewReader(text))
	read := func(count int64) string {
		file := openStdin(ctx)
		defer file.Close()
		got, err := io.ReadAll(io.LimitReader(file, count))
		if err != nil {
			t.Fatal(err)
		}
		return string(got)
	}
	if read(7) != text[:7] || read(1001) != text[:1001] {
		t.Error("the head differs")
	}
	LastPassOfStdin(ctx)
	if read(1<<30) != text {
		t.Error("the whole differs")
	}
	if info, err := stdinOf(ctx).file.Stat(); err != nil || info.Size() != 1001 {
		t.Errorf("the copy is %v, want 1001 bytes: %v", info, err)
	}
	if got, err := io.ReadAll(openStdin(ctx)); err == nil {
		t.Errorf("another pass ended without an error, after %d bytes", len(got))
	}
}

func TestAWaitForStandardInputEndsWithItsContext(t *testing.T) {
	silent, feed := io.Pipe()
	defer feed.Close()
	ctx, cancel := context.WithCancel(stdinWith(t, silent))
	go cancel()
	if err := AwaitEnd(openStdin(ctx)); err == nil {
		t.Error("the input was taken to have ended")
	}
}
