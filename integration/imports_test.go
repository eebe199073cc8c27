package integration

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/muster/muster/"

// layers are the module's folders. Each may import only those before it.
var layers = []string{"internal", "closure", "ps", "worker", "coordinator", "job", "train", "cmd", "benchmarks", "examples", "integration"}

// clusterParts are what the trainer must reach through the public API alone.
var clusterParts = []string{"closures", "coord", "executor", "params", "pb", "pserver", "transport"}

// roles are the folders of the coordinator, the worker and the parameter server.
var roles = []string{"internal/coord", "internal/executor", "internal/pserver"}

// deciders make the decisions that exactly-once rests on. They own no socket, so the simulation runs them unchanged.
var deciders = []string{
	"internal/coord/liveness", "internal/coord/publish", "internal/coord/records", "internal/coord/recovery", "internal/coord/sched",
	"internal/params/ledger", "internal/params/placement", "internal/pserver/shard",
}

// within returns the one of the folders that holds a package, or "".
func within(folders []string, pkg string) string {
	for _, folder := range folders {
		if strings.HasPrefix(pkg+"/", folder+"/") {
			return folder
		}
	}
	return ""
}

// objection says why one folder may not import another, or returns "".
func objection(importer, imported string) string {
	from, _, _ := strings.Cut(importer, "/")
	to, rest, _ := strings.Cut(imported, "/")
	part, _, _ := strings.Cut(rest, "/")
	fromRole, toRole := within(roles, importer), within(roles, imported)
	switch {
	case importer == "internal/testing/jobtest":
		// It runs whole jobs, for tests.
	case fromRole == "internal/pserver" && imported == "internal/coord/records":
		// A server checks its coordinator's claim on the job's folder before it writes there.
	case imported == "internal/testing/jobtest":
		return "that is for tests"
	case imported == "internal/testing/testkit" && !strings.HasSuffix(importer, "test"):
		return "that is for tests"
	case slices.Index(layers, from) < slices.Index(layers, to):
		return to + " does not come before " + from + " among the layers"
	case from == "train" && to == "internal" && slices.Contains(clusterParts, part):
		return "the trainer reaches the cluster only through the public API"
	case fromRole != "" && toRole != "" && fromRole != toRole:
		return "the roles know each other only by their messages"
	case toRole != "" && fromRole == "" && from == "internal" && within([]string{"internal/launch", "internal/testing"}, importer) == "":
		return "what the roles share must not depend on one of them"
	case within(deciders, importer) != "" && to == "internal" && part == "transport":
		return "a package that decides owns no socket"
	case from == "examples" && to == "internal":
		return "a user's program could not import that"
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
			if imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module); ours {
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

func TestOnlyMusterLinksTheBenchmarksAndTheDemo(t *testing.T) {
	extras := []string{module + "cmd/internal/bench", module + "cmd/internal/demo"}
	for binary, want := range map[string]bool{"muster": true, "coordinator": false, "worker": false, "ps": false} {
		output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"cmd/"+binary).CombinedOutput()
		if err != nil {
			t.Fatalf("go list: %v\n%s", err, output)
		}
		linked := strings.Fields(string(output))
		for _, extra := range extras {
			if got := slices.Contains(linked, extra); got != want {
				t.Errorf("%s links %s: got %t, want %t", binary, extra, got, want)
			}
		}
	}
}
