package main

import (
	"fmt"
	"go/format"
	"os"
	"path/filepath"
	"strings"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: kernelgen DIRECTORY")
		os.Exit(2)
	}
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "kernelgen:", err)
		os.Exit(1)
	}
}

func write(directory string) error {
	files, err := render()
	if err != nil {
		return err
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(directory, name), text, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// compile returns the kernels of one set, with their registers allocated.
func compile(s set) (*ir.File, error) {
	g := &generator{Context: build.NewContext(), set: s}
	g.arithmetic()
	g.copyResidue()
	g.optimizers()
	g.rows()
	g.weightedExp()
	g.entries()
	g.strided()
	g.matVec()
	g.dots()
	g.vecMat()
	g.strip()
	g.pack()
	g.transpose()
	file, err := g.Result()
	if err != nil {
		return nil, err
	}
	return file, pass.Compile.Execute(file)
}

// render returns every generated file by name.
func render() (map[string][]byte, error) {
	config := printer.Config{Name: "kernelgen", Pkg: "kernel"}
	header := "// " + config.GeneratedWarning() + "\n\n"
	declared := header + "package kernel\n"
	absent := header + "//go:build !amd64\n\npackage kernel\n"
	files := map[string][]byte{}
	for _, s := range sets {
		file, err := compile(s)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
		if files[strings.ToLower(s.name)+"_amd64.s"], err = printer.NewGoAsm(config).Print(file); err != nil {
			return nil, err
		}
		for _, f := range file.Functions() {
			declared += "\n//go:noescape\n" + f.Stub() + "\n"
			absent += "\n" + f.Stub() + " {\npanic(\"kernel: not an x86 processor\")\n}\n"
		}
	}
	for name, source := range map[string]string{"x86_amd64.go": declared, "x86_other.go": absent} {
		var err error
		if files[name], err = format.Source([]byte(source)); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return files, nil
}
