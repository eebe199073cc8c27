package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// This ties what the interpreter runs to what is built.
func TestCommittedFilesAreCurrent(t *testing.T) {
	files, err := render()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		got, err := os.ReadFile(filepath.Join("../../internal/compute/kernel", name))
		if err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is stale (read error: %v): run go generate ./internal/compute/kernel", name, err)
		}
	}
}

func TestKernelsNeedOnlyTheExtensionsThatAreDetected(t *testing.T) {
	common := []string{"CMOV", "MMX+", "AVX", "AVX2", "FMA3"}
	allowed := map[string][]string{"AVX2": common, "AVX512": append([]string{"AVX512F", "AVX512DQ"}, common...)}
	for _, s := range sets {
		file, err := compile(s)
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range file.Functions() {
			for _, extension := range f.ISA {
				if !slices.Contains(allowed[s.name], extension) {
					t.Errorf("%s needs %s", f.Name, extension)
				}
			}
			// Below full AVX-512 width, a register past the sixteenth would need AVX512VL.
			for _, i := range f.Instructions() {
				for _, r := range i.Registers() {
					if (r.Size() == 16 || r.Size() == 32) && number(r) >= 16 {
						t.Errorf("%s uses %s", f.Name, r.Asm())
					}
				}
			}
		}
	}
}
