// Dist builds the release: an archive of static binaries for each platform, and their checksums.
// The same commit and Go release give the same bytes.
//
// Usage: dist [-version NAME] MODULE OUT OS/ARCH...
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const checksumsFile = "SHA256SUMS"

// A version goes into file names and into the linker's flags.
var plainVersion = regexp.MustCompile(`^[\w.+-]*$`)

func main() {
	version := flag.String("version", "", "the release's name (default the commit's tag or pseudo-version)")
	flag.Parse()
	if flag.NArg() < 3 || !plainVersion.MatchString(*version) {
		fmt.Fprintln(os.Stderr, "usage: dist [-version NAME] MODULE OUT OS/ARCH..., with a NAME such as v1.2.3")
		os.Exit(2)
	}
	if err := (release{module: flag.Arg(0), version: *version}).write(flag.Arg(1), flag.Args()[2:]); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

type release struct{ module, version string }

func (r release) write(out string, platforms []string) error {
	if err := os.MkdirAll(out, 0o777); err != nil {
		return err
	}
	var checksums strings.Builder
	for _, platform := range platforms {
		name, archive, err := r.archive(platform)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o666); err != nil {
			return err
		}
		fmt.Println(name)
		fmt.Fprintf(&checksums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join(out, checksumsFile), []byte(checksums.String()), 0o666)
}
