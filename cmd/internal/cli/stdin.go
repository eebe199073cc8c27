package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/storage"
)

// modelAndFiles checks for the arguments DIR FILE..., of which FILE may be left out if data is piped or redirected to the command.
func modelAndFiles(cmd *cobra.Command, args []string) error {
	if file, ok := cmd.InOrStdin().(*os.File); ok && len(args) == 1 {
		// A terminal is a device, and so is /dev/null, which a program that is started with no input has.
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeDevice == 0 {
			return nil
		}
	}
	return arguments("DIR", "FILE...")(cmd, args)
}

// takeStdin returns the locations of some files, of which "-" is standard input, as is none at all.
// It lets the command's context read that until release is called.
func takeStdin(cmd *cobra.Command, files []string) (locations []string, release func() error, err error) {
	locations = slices.Clone(files)
	if len(files) == 0 {
		locations = []string{"-"}
	}
	wanted := false
	for i, file := range locations {
		if file == "-" || file == "/dev/stdin" {
			locations[i], wanted = storage.Stdin, true
		}
	}
	if !wanted {
		return locations, func() error { return nil }, nil
	}
	in := bufio.NewReader(cmd.InOrStdin())
	if _, err := in.Peek(1); errors.Is(err, io.EOF) && len(files) == 0 {
		return nil, nil, setting.Invalid("FILE is missing, and standard input is empty (see %s --help)", cmd.CommandPath())
	}
	ctx, release, err := storage.WithStdin(cmd.Context(), in)
	if err != nil {
		return nil, nil, fmt.Errorf("standard input cannot be read: %w", err)
	}
	cmd.SetContext(ctx)
	return locations, release, nil
}
