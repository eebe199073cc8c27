package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var sample = map[string]string{
	"go.mod": "module example.test/m\n\ngo 1.26\n",
	"internal/core/core.go": `package core
type Error struct { Code int; stack string }
func (e *Error) Error() string { return "" }
type Handle struct { id int }
type Secret int`,
	"front/front.go": `package front
import "example.test/m/internal/core"
const Rate = 0.05
type Error = core.Error
type Table core.Handle
func (Table) Pull(ids []uint64) *core.Error { return nil }
type Remote[R any] struct{ value *R }
func (r *Remote[R]) Fetch() R { return *r.value }
func Schedule[A, R any](func(A) R) *Remote[R] { return nil }`,
	"front/side/side.go": `package side
import "example.test/m/front"
type Error = front.Error
type Scorer interface { Score() int }`,
}

// writeSample writes the sample module, with some pairs of old and new text replaced.
func writeSample(t *testing.T, edits ...string) string {
	dir, replacer := t.TempDir(), strings.NewReplacer(edits...)
	for name, text := range sample {
		path := filepath.Join(dir, replacer.Replace(name))
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(replacer.Replace(text)), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestOnlyBreaksFail(t *testing.T) {
	record := t.TempDir()
	if err := run(writeSample(t), record, true); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ edits, complaints []string }{
		"additions and moves": {edits: []string{
			"/core", "/base", "core.", "base.", "package core", "package base",
			"id int", "id, more int", "ids", "keys", "Code int", "Code, Node int", "const Rate", "func New() {}\nconst Rate",
		}},
		"public changes": {
			[]string{
				"func Schedule", "func schedule", "[]uint64", "[]int64", "0.05", "0.5",
				"Score() int", "Score() int; Name() string", "Fetch()", "Fetch(bool)",
			},
			[]string{
				"front: Schedule: removed", "Table.Pull: changed", "Rate: value changed",
				"front/side: Scorer.Name: added", "Fetch: changed",
			},
		},
		"changes to internal types that show": {
			[]string{"Code int", "Code string", "Error() string", "Text() string", "id int", "id []int"},
			[]string{"Error.Code: changed", "(*Error).Error: removed", "Table: old is comparable, new is not"},
		},
		"a package renamed": {[]string{"side", "back"}, []string{"front/side: the package was removed"}},
		"a type that users can't name": {
			[]string{"const Rate", "var S core.Secret\nconst Rate"}, []string{"core.Secret, which has no public name"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			err := run(writeSample(t, c.edits...), record, false)
			if (err == nil) != (c.complaints == nil) {
				t.Fatalf("got %v, want %q", err, c.complaints)
			}
			for _, complaint := range c.complaints {
				if !strings.Contains(err.Error(), complaint) {
					t.Errorf("got %v, want %q", err, complaint)
				}
			}
		})
	}
}
