package jobfile

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the table of keys in docs/configuration.md")

const (
	docsFolder = "../../../docs/"
	tableHead  = "| Key | Flag | Default | Meaning |\n|---|---|---|---|\n"
)

func keyTable(t *testing.T) string {
	var table strings.Builder
	for _, k := range Keys() {
		if k.Help == "" {
			t.Errorf("%s has no help", k.Key)
		}
		flag, byDefault, meaning := "", k.Unset, k.Help
		if k.Flag != "" {
			flag = "`--" + k.Flag + "`"
		}
		if v := k.Value(); byDefault == "" && (!v.IsZero() || v.CanInt() || v.CanFloat()) {
			byDefault = fmt.Sprintf("`%v`", v)
		}
		if k.Choices != nil {
			meaning = k.Summary() + ": " + k.ChoiceList() + strings.TrimPrefix(meaning, k.Summary())
		}
		if k.Live {
			meaning = "**Live.** " + meaning
		}
		fmt.Fprintf(&table, "| `%s` | %s | %s | %s |\n", k.Key, flag, byDefault, meaning)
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
	want := keyTable(t)
	if *update {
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
