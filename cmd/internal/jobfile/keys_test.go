package jobfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestChoicesAreThoseThatPassTheChecks(t *testing.T) {
	for _, k := range Keys() {
		if k.Kind != "text" || strings.Contains(k.Name, "NAME") {
			continue
		}
		_, err := Source{Overrides: sets(t, "data.train=a.csv", k.Name+"=?")}.resolve("")
		refusal := strings.ReplaceAll(fmt.Sprint(err), " or ", ", ")
		if len(k.Choices) > 0 && !strings.Contains(refusal, " "+strings.Join(k.Choices, ", ")+", not") ||
			len(k.Choices) == 0 && strings.Contains(refusal, "must be one of") {
			t.Errorf("%s has the choices %q, and refuses another value with: %v", k.Name, k.Choices, err)
		}
	}
}
