// Package setting is how a setting is declared. One [Setting] gives its key, flag, variable, default, limits and help.
// The command line, job.Main, the job file, completion, muster deploy and docs/configuration.md all follow from it.
//
// The declarations stand beside the fields that they set: in internal/launch/config.go for the cluster, in
// train/config.go for the model and its training, and in train/internal/options for reading data.
package setting

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// Setting declares something that a user can set.
type Setting struct {
	// Key is its name in a job file and after --set. A setting that describes one process has none.
	Key string
	// Flag is its name on the command line, if it has one. The flag NAME of a cluster's setting is also the variable MUSTER_NAME.
	Flag string
	// For says which commands have a cluster's flag, beside job.Main, muster run and muster sweep, which have them all.
	For Commands
	// To points to the field that holds the value.
	To any
	// Default is the value in an empty job file.
	Default any
	// Unset says in words what is done when the field is zero or nil. If there are such words, that value passes every check.
	Unset string
	// Choices lists the values of a text, if there are only a few.
	Choices []string
	// Min and Max bound a number, or each number of a list, unless Max is nil.
	Min, Max any
	// Path says that the value names files, which a job file does relative to its own folder.
	Path bool
	// Live says that an edit of the job file reaches a running job.
	Live bool
	// Broadcast says that the coordinator tells the other nodes, so that a deployment need not.
	Broadcast bool
	// Help is its meaning. The first sentence is the flag's help too, where a word in backquotes names the flag's value.
	Help string
}

// Commands is a set of commands.
type Commands int

// The commands that have only some of the cluster's flags.
const (
	Coordinator Commands = 1 << iota
	Server
	Worker
	Deploy

	Nodes = Coordinator | Server | Worker
)

// Value returns the field.
func (s Setting) Value() reflect.Value { return reflect.ValueOf(s.To).Elem() }

// Summary returns the first sentence of the help, without its full stop.
func (s Setting) Summary() string {
	first, _, _ := strings.Cut(s.Help, ". ")
	return strings.TrimSuffix(first, ".")
}

// Reset gives the field its default.
func (s Setting) Reset() {
	v := s.Value()
	v.SetZero()
	if s.Default != nil {
		v.Set(reflect.ValueOf(s.Default).Convert(v.Type()))
	}
}

// Table lists the settings of one value, such as a job.Config, and points into that value.
type Table []Setting

// Where returns the settings that pass a test.
func (t Table) Where(test func(Setting) bool) Table {
	return slices.DeleteFunc(slices.Clone(t), func(s Setting) bool { return !test(s) })
}

// Find returns the setting that has a key.
func (t Table) Find(key string) (Setting, bool) {
	if i := slices.IndexFunc(t, func(s Setting) bool { return s.Key == key }); i >= 0 {
		return t[i], true
	}
	return Setting{}, false
}

// Reset gives every field its default.
func (t Table) Reset() {
	for _, s := range t {
		s.Reset()
	}
}

// Check names the first setting that is not among its choices or within its range.
func (t Table) Check() error {
	for _, s := range t {
		if s.Unset != "" && s.Value().IsZero() {
			continue
		}
		if err := s.check(cmp.Or(s.Key, "--"+s.Flag), reflect.Indirect(s.Value())); err != nil {
			return err
		}
	}
	return nil
}

// tables holds a func(*T) Table for each registered type T. It is written only while packages are initialized.
var tables = map[reflect.Type]any{}

// Register lets [Of] find the settings of a public type, whose own API cannot mention this internal package.
func Register[T any](table func(*T) Table) { tables[reflect.TypeFor[T]()] = table }

// Of returns the settings of a value whose type is registered.
func Of[T any](value *T) Table { return tables[reflect.TypeFor[T]()].(func(*T) Table)(value) }
