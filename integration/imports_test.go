package integration

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

// layers are the module's folders. Each may import only those before it.
var layers = []string{"internal", "closure", "ps", "worker", "coordinator", "job", "train", "cmd", "benchmarks", "examples", "integration"}

// clusterParts are what the trainer must reach through the public API alone.
var clusterParts = []string{"closures", "coord", "executor", "params", "pb", "pserver", "transport"}

// objection says why one folder may not import another, or returns "".
func objection(importer, imported string) string {
	from, _, _ := strings.Cut(importer, "/")
	to, rest, _ := strings.Cut(imported, "/")
	part, _, _ := strings.Cut(rest, "/")
	switch {
	case importer == "internal/testing/jobtest":
		// It runs whole jobs, for tests.
	case imported == "internal/testing/jobtest":
		return "that is for tests"
	case imported == "internal/testing/testkit" && !strings.HasSuffix(importer, "test"):
		return "that is for tests"
	case slices.Index(layers, from) < slices.Index(layers, to):
		return to + " does not come before " + from + " among the layers"
	case from == "train" && to == "internal" && slices.Contains(clusterParts, part):
		return "the trainer reaches the cluster only through the public API"
	case from == "examples" && to == "internal":
		return "users could not"
	}
	return ""
}

func TestImportsRunOneWay(t *testing.T) {
	seen := 0
	err := fs.WalkDir(os.DirFS(".."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name == ".git" && entry.IsDir(), name == "tools":
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../"+name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			if imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "github.com/muster/muster/"); ours {
				seen++
				if why := objection(path.Dir(name), imported); why != "" {
					t.Errorf("%s imports %s, but %s", name, imported, why)
				}
			}
		}
		return nil
	})
	if err != nil || seen == 0 {
		t.Fatalf("found %d imports: %v", seen, err)
	}
}
