package jobfile

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the table of keys in docs/configuration.md")

const (
	docsFolder = "../../../docs/"
	tableHead  = "| Key | Default | Live | Meaning |\n|---|---|---|---|\n"
)

func keyTable(t *testing.T) string {
	var table strings.Builder
	row := func(k key, value reflect.Value, live bool) {
		if k.Tag.Get("doc") == "" {
			t.Errorf("%s has no doc tag", k.name)
		}
		byDefault := "unset"
		if !value.IsZero() || value.CanInt() || value.CanFloat() {
			byDefault = fmt.Sprintf("`%v`", value)
		}
		fmt.Fprintf(&table, "| `%s` | %s | %s | %s |\n", k.name, byDefault, map[bool]string{true: "**yes**", false: "no"}[live], k.Tag.Get("doc"))
	}
	defaults := Defaults()
	for _, k := range allKeys() {
		row(k, k.in(&defaults), k.live())
		if k.Type.Kind() == reflect.Map && k.Type.Elem().Kind() == reflect.Struct {
			for _, inner := range keysOf(k.Type.Elem(), k.name+".NAME") {
				row(inner, reflect.Zero(inner.Type), k.live())
			}
		}
	}
	return table.String()
}

func TestDocsListEveryKey(t *testing.T) {
	page, err := os.ReadFile(docsFolder + "configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	// The table ends the page.
	prose, table, _ := strings.Cut(string(page), tableHead)
	if want := keyTable(t); *update {
		save(t, docsFolder+"configuration.md", prose+tableHead+want)
	} else if table != want {
		t.Error("docs/configuration.md is out of step with the code: run go test ./cmd/internal/jobfile -run Docs -update")
	}
}

func TestDocsExamplesAreValid(t *testing.T) {
	for _, name := range []string{"configuration.md", "sweeps.md"} {
		page, err := os.ReadFile(docsFolder + name)
		examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1)
		if len(examples) == 0 {
			t.Errorf("%s has no example: %v", name, err)
		}
		for _, example := range examples {
			settingsOf(t, string(example[1]), sets(t, "data.train=a.csv")...)
		}
	}
}
