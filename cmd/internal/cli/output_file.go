package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/klauspost/compress/gzip"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/storage"
)

// isParquet reports whether a file's name asks for Parquet.
func isParquet(path string) bool {
	extension := strings.ToLower(filepath.Ext(path))
	return extension == ".parquet" || extension == ".parq" || extension == ".pq"
}

// checkOutput refuses a file that cannot be replaced whole, or that is one of the inputs.
func checkOutput(path string, inputs []string) error {
	if err := storage.Check(path); err != nil {
		return setting.Invalid("--output: %v", err)
	}
	target, err := os.Stat(path)
	if path == "" || strings.HasSuffix(path, "/") || err == nil && !target.Mode().IsRegular() {
		return setting.Invalid("--output: %q must name a file, and not a folder, a pipe or a device", path)
	}
	for _, input := range inputs {
		// A file that cannot be found is the same as no other.
		read, _ := os.Stat(input)
		if input == path || os.SameFile(read, target) {
			return setting.Invalid("--output: %s is also an input, which would be lost", path)
		}
	}
	return nil
}

// writeWhole has write fill a file, on a disk or on S3. The file appears, or replaces an earlier one, only if write succeeds.
// A name that ends in .gz is compressed.
func writeWhole(ctx context.Context, path string, write func(context.Context, io.Writer) error) error {
	// An interrupt would otherwise leave the draft behind.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	target := path
	if linked, err := filepath.EvalSymlinks(path); err == nil {
		target = linked
	}
	var cause error
	err := storage.Open(storage.Join(target, "..")).Put(ctx, storage.Base(target), func(w io.Writer) error {
		if !strings.EqualFold(filepath.Ext(path), ".gz") {
			cause = write(ctx, w)
			return cause
		}
		packed := gzip.NewWriter(w)
		if cause = write(ctx, packed); cause != nil {
			return cause
		}
		return packed.Close()
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("interrupted, so %s was not written", path)
	case cause != nil:
		return cause
	case err != nil:
		return fmt.Errorf("%s cannot be written: %w", path, err)
	}
	return nil
}
