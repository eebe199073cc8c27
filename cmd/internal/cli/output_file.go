package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/klauspost/compress/gzip"
	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/find"
)

// extensionOf returns the extension of a file on a disk or on S3, in lower case.
func extensionOf(location string) string {
	return strings.ToLower(filepath.Ext(storage.Base(location)))
}

// isParquet reports whether a file's name asks for Parquet.
func isParquet(location string) bool {
	return slices.Contains([]string{".parquet", ".parq", ".pq"}, extensionOf(location))
}

// unwrittenFormats are the extensions of formats that CSV under such a name would be mistaken for.
var unwrittenFormats = []string{
	".arrow", ".avro", ".bz2", ".feather", ".json", ".jsonl", ".lz4", ".ndjson", ".npy", ".npz", ".orc", ".safetensors", ".tsv", ".xls",
	".xlsx", ".xz", ".zip", ".zst",
}

// writeOutput has write fill the file called output, or standard output if that is "-".
func writeOutput(cmd *cobra.Command, output string, inputs []string, write func(context.Context, io.Writer) error) error {
	if output == "-" {
		return write(cmd.Context(), forTerminal(cmd.OutOrStdout()))
	}
	if err := checkOutput(cmd, "--output", output, inputs); err != nil {
		return err
	}
	name := strings.ToLower(storage.Base(output))
	unpacked := strings.TrimSuffix(name, ".gz")
	if slices.Contains(unwrittenFormats, filepath.Ext(unpacked)) || unpacked != name && isParquet(unpacked) {
		return setting.Invalid("--output: %s is the name of a format that is not written: use .csv, .csv.gz or .parquet", output)
	}
	return writeWhole(cmd.Context(), output, write)
}

// checkOutput refuses a file that cannot be replaced whole, or that is one of the inputs.
func checkOutput(cmd *cobra.Command, flag, path string, inputs []string) error {
	if err := storage.Check(path); err != nil {
		return setting.Invalid("%s: %v", flag, err)
	}
	name := path
	if storage.Remote(path) {
		name = storage.Split(path).Key
	}
	target, err := os.Stat(path)
	if name == "" || strings.HasSuffix(name, "/") || err == nil && !target.Mode().IsRegular() {
		return setting.Invalid("%s: %q must name a file, and not a folder, a pipe or a device", flag, path)
	}
	if isInput(cmd, path, inputs) {
		return setting.Invalid("%s: %s is also an input, which would be lost", flag, path)
	}
	return nil
}

// isInput reports whether a file is among those that some files, globs or folders stand for, or is redirected to standard input.
// What cannot be found is the same as no other file, and its reader will say why.
func isInput(cmd *cobra.Command, path string, inputs []string) bool {
	if exists, _ := storage.Exists(cmd.Context(), path); !exists {
		return false
	}
	finder, read := find.NewFinder(), find.NewSet()
	for _, input := range inputs {
		if storage.IsStdin(cmd.Context(), input) {
			read.Add("/dev/stdin")
			continue
		}
		files, _ := finder.Files(cmd.Context(), input)
		for _, file := range files {
			read.Add(withoutParameters(file.Path))
		}
	}
	return !read.Add(withoutParameters(path))
}

// withoutParameters drops the parameters of a URL on S3, with or without which it may name one object.
func withoutParameters(location string) string {
	if !storage.Remote(location) {
		return location
	}
	return strings.TrimSuffix(location, storage.Split(location).Query)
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
	earlier, _ := os.Stat(target)
	var cause error
	err := storage.Open(storage.Join(target, "..")).Put(ctx, storage.Base(target), func(w io.Writer) error {
		if extensionOf(path) != ".gz" {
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
	case earlier != nil:
		// A private file stays private, as it would under a shell's redirection. Some file systems have no modes.
		_ = os.Chmod(target, earlier.Mode().Perm())
	}
	return nil
}
