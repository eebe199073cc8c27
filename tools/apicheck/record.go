package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const extension = ".go.txt"

// api has the declarations of each public package, by its folder in the module.
type api map[string]string

// files finds a record's files, by package. The file of train/nn is train.nn.go.txt.
func files(dir string) (map[string]string, error) {
	entries, err := os.ReadDir(dir)
	found := map[string]string{}
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), extension); ok {
			found[strings.ReplaceAll(name, ".", "/")] = filepath.Join(dir, entry.Name())
		}
	}
	return found, err
}

func read(dir string) (api, error) {
	paths, err := files(dir)
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no record", dir)
	}
	a := api{}
	for folder, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		a[folder] = string(text)
	}
	return a, nil
}

func (a api) write(dir string) error {
	old, err := files(dir)
	if err != nil {
		return err
	}
	for _, path := range old {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	for folder, text := range a {
		if err := os.WriteFile(filepath.Join(dir, strings.ReplaceAll(folder, "/", ".")+extension), []byte(text), 0o666); err != nil {
			return err
		}
	}
	return nil
}
