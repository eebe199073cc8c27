package deploy

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestWriteReplacesOnlyItsOwnUneditedFiles(t *testing.T) {
	dir := t.TempDir()
	write := func(text string) ([]string, error) {
		return Write(dir, []File{{Name: "a.service", Text: text}, {Name: "b.service", Text: text}})
	}
	_, err := write("workers=1\n")
	testkit.NoError(t, err)
	paths, err := write("workers=2\n")
	testkit.NoError(t, err)
	own := testkit.ReadText(paths[1])
	for _, users := range []string{"mine\n", "", strings.Replace(own, "=2", "=7", 1), own + "Nice=5\n"} {
		testkit.NoError(t, os.WriteFile(paths[1], []byte(users), 0o644))
		_, err := write("workers=3\n")
		testkit.WantText(t, "the refusal", fmt.Sprint(err), paths[1], "in the way")
		if first := testkit.ReadText(paths[0]); !strings.HasPrefix(first, "workers=2\n") || testkit.ReadText(paths[1]) != users {
			t.Errorf("beside %q, a file has changed", users)
		}
	}
}
