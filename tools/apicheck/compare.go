package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"slices"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

// compare lists the incompatible changes between two APIs.
func (m *module) compare(recorded, today api) (breaks []string, err error) {
	foreign, err := m.importsOf(recorded, today)
	if err != nil {
		return nil, err
	}
	before, after := &checker{m, recorded, maps.Clone(foreign)}, &checker{m, today, foreign}
	for _, folder := range slices.Sorted(maps.Keys(recorded)) {
		if today[folder] == "" {
			breaks = append(breaks, folder+": the package was removed")
			continue
		}
		was, err := before.Import(m.path + "/" + folder)
		if err != nil {
			return nil, fmt.Errorf("the record: %w", err)
		}
		is, err := after.Import(was.Path())
		if err != nil {
			return nil, fmt.Errorf("today's API: %w", err)
		}
		for _, change := range apidiff.Changes(was, is).Changes {
			if !change.Compatible {
				breaks = append(breaks, folder+": "+change.Message)
			}
		}
	}
	return breaks, nil
}

// importsOf loads the packages of other modules that the APIs mention.
func (m *module) importsOf(apis ...api) (map[string]*types.Package, error) {
	var paths []string
	for _, a := range apis {
		for folder, text := range a {
			file, err := parser.ParseFile(token.NewFileSet(), folder, text, parser.ImportsOnly)
			if err != nil {
				return nil, err
			}
			for _, spec := range file.Imports {
				path := spec.Path.Value[1 : len(spec.Path.Value)-1]
				if _, ours := m.folder(path); !ours {
					paths = append(paths, path)
				}
			}
		}
	}
	found := map[string]*types.Package{}
	if len(paths) == 0 {
		return found, nil
	}
	loaded, err := packages.Load(&packages.Config{Dir: m.dir, Mode: packages.NeedName | packages.NeedTypes}, paths...)
	for _, p := range loaded {
		if len(p.Errors) > 0 {
			return nil, p.Errors[0]
		}
		found[p.PkgPath] = p.Types
	}
	return found, err
}

// checker type-checks the packages of one API as they are imported.
type checker struct {
	*module
	api      api
	imported map[string]*types.Package
}

func (c *checker) Import(path string) (p *types.Package, err error) {
	if p := c.imported[path]; p != nil {
		return p, nil
	}
	folder, _ := c.folder(path)
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, folder, c.api[folder], 0)
	if err != nil {
		return nil, err
	}
	for _, declaration := range file.Decls {
		// A generic function must have a body.
		if f, ok := declaration.(*ast.FuncDecl); ok {
			f.Body = &ast.BlockStmt{}
		}
	}
	config := types.Config{Importer: c, IgnoreFuncBodies: true}
	c.imported[path], err = config.Check(path, positions, []*ast.File{file}, nil)
	return c.imported[path], err
}
