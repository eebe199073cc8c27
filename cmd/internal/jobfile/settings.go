package jobfile

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
)

// Settings is all that a job file can say.
type Settings struct {
	Out     string       `yaml:"out" path:"true" doc:"The job's folder. If unset, muster-out in the working directory, or muster-sweep for a sweep."`
	Seed    uint64       `yaml:"seed" doc:"The seed of all that is random. It is fixed when a job first starts."`
	Trainer train.Config `yaml:",inline"`
	// Job's own Out and Seed are not set: see [Settings.Cluster].
	Job   job.Config `yaml:",inline"`
	Sweep Sweep      `yaml:"sweep"`
}

// Defaults returns the settings of an empty job file.
func Defaults() Settings {
	return Settings{Seed: job.Defaults().Seed, Trainer: train.Defaults(), Job: job.Defaults(), Sweep: Sweep{Parallel: 4}}
}

// Cluster returns the settings for job.Run, with no role.
func (s Settings) Cluster() job.Config {
	c := s.Job
	c.Out, c.Seed = s.Out, s.Seed
	return c
}

func (s Settings) validate() error {
	return cmp.Or(s.Cluster().Validate(), s.Trainer.Validate(), s.Sweep.validate())
}

// key is a setting, which is not a section.
type key struct {
	name string
	reflect.StructField
}

func (k key) live() bool { return k.Tag.Get("live") != "" }

func (k key) in(s *Settings) reflect.Value { return reflect.ValueOf(s).Elem().FieldByIndex(k.Index) }

var allKeys = sync.OnceValue(func() []key { return keysOf(reflect.TypeFor[Settings](), "") })

func findKey(name string) (key, bool) {
	if i := slices.IndexFunc(allKeys(), func(k key) bool { return k.name == name }); i >= 0 {
		return allKeys()[i], true
	}
	return key{}, false
}

// fieldsOf lists a struct's keys and sections, with those of its inlined structs.
func fieldsOf(t reflect.Type) (fields []key) {
	for field := range t.Fields() {
		switch name := field.Tag.Get("yaml"); name {
		case "-", "":
		case ",inline":
			for _, inner := range fieldsOf(field.Type) {
				inner.Index = slices.Concat(field.Index, inner.Index)
				fields = append(fields, inner)
			}
		default:
			fields = append(fields, key{name, field})
		}
	}
	return fields
}

func keysOf(t reflect.Type, section string) (keys []key) {
	for _, field := range fieldsOf(t) {
		field.name = join(section, field.name)
		if field.Type.Kind() != reflect.Struct {
			keys = append(keys, field)
			continue
		}
		for _, inner := range keysOf(field.Type, field.name) {
			inner.Index = slices.Concat(field.Index, inner.Index)
			keys = append(keys, inner)
		}
	}
	return keys
}

func join(section, name string) string { return strings.TrimPrefix(section+"."+name, ".") }

// changes names the keys in which two settings differ.
func changes(old, next Settings) (live, fixed []string) {
	for _, k := range allKeys() {
		a, b := k.in(&old), k.in(&next)
		switch {
		case reflect.DeepEqual(a.Interface(), b.Interface()):
		case k.live():
			live = append(live, k.name)
		default:
			fixed = append(fixed, k.name)
		}
	}
	return live, fixed
}
