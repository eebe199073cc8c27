package kernel

import (
	"strings"
	"testing"
)

func TestANodeKeepsItsOwnKernelsOrRefusesOthers(t *testing.T) {
	before := active()
	defer func() {
		chosen.Store("")
		pinned.Store(int32(before))
	}()
	for _, c := range []struct{ own, coordinators, want string }{
		{"go", "auto", "go"}, {"go", "go", "go"}, {"auto", "go", "go"}, {"auto", "auto", setNames[fastest()]},
	} {
		if err := Use(c.own); err != nil {
			t.Fatal(err)
		}
		if err := Follow(c.coordinators); err != nil || Active() != c.want {
			t.Errorf("%+v gave %s and %v", c, Active(), err)
		}
	}
	if err := Use("go"); err != nil {
		t.Fatal(err)
	}
	if err := Follow("avx2"); err == nil || !strings.Contains(err.Error(), "--kernels go") {
		t.Errorf("two different sets gave %v", err)
	}
}
