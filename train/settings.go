package train

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/muster/muster/internal/launch/setting"
)

// changedOptions names each option that differs, with both values.
func changedOptions(old, now DataOptions) string {
	var changes []string
	current := now.declared()
	for i, s := range old.declared() {
		was, is := jsonOf(s.To), jsonOf(current[i].To)
		if was != is {
			changes = append(changes, fmt.Sprintf("%s was %s, not %s", s.Key, was, is))
		}
	}
	return strings.Join(changes, "; ")
}

// jsonOf shows plain data for comparing. An empty list equals none.
func jsonOf[T any](value T) string {
	text, _ := json.Marshal(value)
	if string(text) == "null" || string(text) == "[]" {
		return "unset"
	}
	return string(text)
}

// statedSettings lists settings as KEY=VALUE, without those that are unset or at their defaults.
// So a key that a later release adds does not show until it is used.
func statedSettings(table setting.Table) (pairs []string) {
	for _, s := range table.Where(isStated) {
		pairs = append(pairs, s.Key+"="+jsonOf(s.To))
	}
	return pairs
}

func isStated(s setting.Setting) bool {
	return !s.Value().IsZero() && jsonOf(s.To) != jsonOf(s.Default)
}
