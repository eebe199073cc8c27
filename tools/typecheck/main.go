// Typecheck checks a module's source, tests included, for other platforms.
// Unlike go vet it compiles nothing, which for the libraries would take minutes a platform.
//
//	typecheck DIR TAGS OS/ARCH...
package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	if len(os.Args) < 4 {
		fmt.Fprintln(os.Stderr, "usage: typecheck DIR TAGS OS/ARCH...")
		os.Exit(2)
	}
	for _, platform := range os.Args[3:] {
		if err := check(os.Args[1], os.Args[2], platform); err != nil {
			fmt.Fprintf(os.Stderr, "typecheck: %s: %v\n", platform, err)
			os.Exit(1)
		}
	}
}

func check(dir, tags, platform string) error {
	system, arch, _ := strings.Cut(platform, "/")
	// Asking for the syntax of every dependency is what keeps the compiler out.
	loaded, err := packages.Load(&packages.Config{
		Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps |
			packages.NeedSyntax | packages.NeedTypes | packages.NeedTypesSizes,
		Dir: dir, Tests: true, BuildFlags: []string{"-tags=" + tags},
		Env: append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch),
	}, "./...")
	if err != nil {
		return err
	}
	if n := packages.PrintErrors(loaded); n > 0 {
		return fmt.Errorf("%d errors", n)
	}
	return nil
}
