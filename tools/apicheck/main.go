// Apicheck compares a module's exported API with its record, and fails if a program
// that compiled against the record might not compile now. Additions pass.
//
// Usage: apicheck [-record] MODULE RECORD
//
// The record is a folder with a file of Go declarations for each public package, so a change
// to it reads as a diff. The rules of compatibility are those of golang.org/x/exp/apidiff.
package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
)

func main() {
	record := flag.Bool("record", false, "replace the record with today's API")
	flag.Parse()
	if flag.NArg() != 2 {
		fmt.Fprintln(os.Stderr, "usage: apicheck [-record] MODULE RECORD")
		os.Exit(2)
	}
	if err := run(flag.Arg(0), flag.Arg(1), *record); err != nil {
		fmt.Fprintln(os.Stderr, "apicheck:", err)
		os.Exit(1)
	}
}

func run(moduleDir, recordDir string, record bool) error {
	m, err := load(moduleDir)
	if err != nil {
		return err
	}
	today, err := m.declarations()
	if err != nil {
		return err
	}
	if record {
		return today.write(recordDir)
	}
	recorded, err := read(recordDir)
	if err != nil {
		return err
	}
	breaks, err := m.compare(recorded, today)
	if len(breaks) > 0 {
		return fmt.Errorf("these changes break programs that use the recorded API:\n\t%s", strings.Join(breaks, "\n\t"))
	}
	return err
}
