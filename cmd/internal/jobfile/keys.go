package jobfile

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/launch/setting"
)

// Keys lists every key at its default, for those who complete or document them. A key has NAME where a user chooses a name.
func Keys() (all setting.Table) {
	for _, k := range new(Defaults()).Table() {
		all = append(all, k)
		if _, hasProfiles := k.To.(*map[string]coordinator.Profile); hasProfiles {
			all = append(all, launch.ProfileSettings("NAME", new(coordinator.Profile))...)
		}
	}
	return all
}

// Kind says how a key's value is written, such as "time" or "list of path".
func Kind(k setting.Setting) string {
	kind := kindOf(k.Value().Type())
	if k.Path {
		return strings.Replace(kind, "text", "path", 1)
	}
	return kind
}

const (
	kindMap    = "map"
	kindText   = "text"
	kindTruth  = "truth"
	kindNumber = "number"
	kindWhole  = "whole number"
	kindTime   = "time"
)

func kindOf(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return kindOf(t.Elem())
	case reflect.Slice:
		return "list of " + kindOf(t.Elem())
	case reflect.Map:
		return kindMap
	case reflect.String:
		return kindText
	case reflect.Bool:
		return kindTruth
	case reflect.Float32, reflect.Float64:
		return kindNumber
	}
	if t == reflect.TypeFor[time.Duration]() {
		return kindTime
	}
	return kindWhole
}

// ReadsFiles reports whether a key says how files are read. The commands that read data without training take only those.
func ReadsFiles(k setting.Setting) bool {
	ofTraining := []string{"data.follow", "data.negatives_kept", "data.sample_negatives"}
	return strings.HasPrefix(k.Key, "data.") && !k.Path && !slices.Contains(ofTraining, k.Key)
}

// Varies reports whether a sweep may try values of a key.
func Varies(k setting.Setting) bool {
	section, _, _ := strings.Cut(k.Key, ".")
	return (section == "model" || section == "train") && k.Key != "train.hold_out" && k.Key != "train.init_from"
}
