//go:build linux

package integration

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A page that a reader follows has two kinds of code block, and no other:
//
//   - a file, when the text before the block ends with `NAME`:
//   - a console block, in which "$ " starts a command and the other lines are what it prints.
//
// In what is printed, "..." stands for any text, or on a line of its own for any lines.
// Numbers with a decimal point may be off by the tolerance, since processors round differently.
const tolerance = 0.005

// action is one thing that the reader does.
type action struct {
	line    int
	command string
	prints  []string
}

var (
	fileName = regexp.MustCompile("`([\\w.]+)`:$")
	decimal  = regexp.MustCompile(`\d+\.\d+`)
)

func parsePage(text string) (actions []action, err error) {
	lines := strings.Split(text, "\n")
	for at := 0; at < len(lines); at++ {
		language, opens := strings.CutPrefix(strings.TrimSpace(lines[at]), "```")
		if !opens {
			continue
		}
		length := slices.Index(lines[at+1:], "```")
		if length < 1 {
			return nil, fmt.Errorf("line %d: the block is empty or has no end", at+1)
		}
		block := lines[at+1:][:length]
		if name := fileName.FindStringSubmatch(lines[max(at-2, 0)]); name != nil && language != "console" {
			command := fmt.Sprintf("cat >%s <<'END OF FILE'\n%s\nEND OF FILE", name[1], strings.Join(block, "\n"))
			actions = append(actions, action{line: at + 1, command: command})
		} else if language == "console" && strings.HasPrefix(block[0], "$ ") {
			actions = append(actions, parseConsole(block, at+2)...)
		} else {
			return nil, fmt.Errorf("line %d: the block is neither a named file nor a console, so nothing would test it", at+1)
		}
		at += length + 1
	}
	return actions, nil
}

func parseConsole(block []string, firstLine int) (actions []action) {
	for i, line := range block {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			actions = append(actions, action{line: firstLine + i, command: command})
		} else if last := &actions[len(actions)-1]; strings.HasSuffix(last.command, `\`) {
			last.command += "\n" + line
		} else {
			last.prints = append(last.prints, line)
		}
	}
	return actions
}

func linesMatch(want, got []string) bool {
	switch {
	case len(want) == 0:
		return len(got) == 0
	case want[0] == "...":
		return linesMatch(want[1:], got) || len(got) > 0 && linesMatch(want, got[1:])
	}
	return len(got) > 0 && lineMatches(want[0], got[0]) && linesMatch(want[1:], got[1:])
}

func lineMatches(want, got string) bool {
	literals := decimal.Split(want, -1)
	for i := range literals {
		literals[i] = strings.ReplaceAll(regexp.QuoteMeta(literals[i]), `\.\.\.`, ".*")
	}
	found := regexp.MustCompile("^" + strings.Join(literals, "("+decimal.String()+")") + "$").FindStringSubmatch(got)
	return found != nil && slices.EqualFunc(decimal.FindAllString(want, -1), found[1:], func(a, b string) bool {
		x, _ := strconv.ParseFloat(a, 64)
		y, _ := strconv.ParseFloat(b, 64)
		return math.Abs(x-y) <= tolerance
	})
}

func TestAPageMustTellTheTruth(t *testing.T) {
	printed := []string{"epoch 1", "AUC 0.8641 on 20 rows", "done in 3s"}
	for page, want := range map[string]bool{
		"epoch 1\nAUC 0.8650 on 20 rows\ndone in ...": true,
		"...\nepoch 1\n...":                           true,
		"...\nAUC 0.8741 on 20 rows\n...":             false,
		"...\nAUC 0.8641 on 21 rows\n...":             false,
		"epoch 1\ndone in 3s":                         false,
		"...\nAUC 0.8641 on 20 rows":                  false,
		"...\ndone in 3s\nmore":                       false,
	} {
		if got := linesMatch(strings.Split(page, "\n"), printed); got != want {
			t.Errorf("%q matches: %v", page, got)
		}
	}
	if _, err := parsePage("So:\n\n```go\nx := 1\n```\n"); err == nil {
		t.Error("code that is never compiled was accepted")
	}
}
