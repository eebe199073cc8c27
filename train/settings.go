package train

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
)

// changedOptions names each option that differs, with both values.
func changedOptions(old, now DataOptions) string {
	var changes []string
	for field, value := range reflect.ValueOf(old).Fields() {
		was, is := jsonOf(value.Interface()), jsonOf(reflect.ValueOf(now).FieldByIndex(field.Index).Interface())
		if was != is {
			changes = append(changes, fmt.Sprintf("data.%s was %s, not %s", field.Tag.Get("yaml"), was, is))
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

// statedSettings lists a section's keys as KEY=VALUE, without those that are unset or at their defaults.
// So a key that a later release adds does not show until it is used.
func statedSettings[T Model | Train](name string, section, defaults T) (pairs []string) {
	for field, value := range reflect.ValueOf(section).Fields() {
		text := jsonOf(value.Interface())
		if !value.IsZero() && text != jsonOf(reflect.ValueOf(defaults).FieldByIndex(field.Index).Interface()) {
			pairs = append(pairs, name+"."+field.Tag.Get("yaml")+"="+text)
		}
	}
	return pairs
}
