package main

import (
	"go/parser"
	"go/token"
	"testing"
)

func TestOnlyAStatementThatIsTestedMayStandInAHeader(t *testing.T) {
	for header, want := range map[string]int{
		"if err := f(); err != nil":   0,
		"if s.n, err = f(); s.n > 0":  0,
		"switch n := f(); n":          0,
		"if k.setbacks++; stopping":   1,
		"if n += 2; n > 3":            1,
		"if unlock(); done":           1,
		"if s.state = next; s.failed": 1,
		"switch ring(); mode":         1,
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p; func _() {"+header+" {} }", 0)
		if err != nil {
			t.Fatal(err)
		}
		if got := len(hidden(file)); got != want {
			t.Errorf("%s: %d findings, want %d", header, got, want)
		}
	}
}
