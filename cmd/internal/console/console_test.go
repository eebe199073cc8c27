package console

import (
	"strings"
	"testing"
	"time"
)

func TestUsersTextCannotSteerATerminal(t *testing.T) {
	var out strings.Builder
	c := New(&out)
	c.Line("%s", "é\x1b[2J\r\n\u009b\u202e\x9b")
	c.Table("", [][]string{{"a\tb", "\a"}, {"c", "d"}})
	c.Block("> ", "one\n\ttwo\x00")
	if want := `é\x1b[2J\r\n\u009b\u202e` + "\ufffd\n" + `a\tb  \a` + "\nc     d\n> one\n" + `>     two\x00` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestBarStaysBelowLinesAndWithinTheWidth(t *testing.T) {
	var out strings.Builder
	c := &Console{out: &out, width: func() int { return 41 }}
	c.Progress("epoch 1", 1500, 3000)
	c.Line("note")
	c.EndProgress()
	c.Line("end")
	bar := "epoch 1 [############------------]  50% " + eraseLine + "\r"
	if want := bar + eraseLine + "note\n" + bar + eraseLine + eraseLine + "end\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestPlainProgressIsRare(t *testing.T) {
	var out strings.Builder
	c := New(&out)
	c.last = time.Now().Add(-plainEvery)
	c.Progress("epoch 1", 250_000, 1_000_000)
	c.last = time.Now().Add(time.Hour)
	c.Progress("epoch 1", 260_000, 1_000_000)
	if want := "epoch 1: 25%  250,000 of 1,000,000 examples\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
