package jobfile

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// decoder stores YAML nodes in settings. The library's own decoding would name Go types
// in its errors, cut 2.5 down to a whole number, and read 010 as 8.
type decoder struct {
	// dir is what paths are relative to. If it is empty they stay as they are.
	dir string
	// lines holds the line of each key that has been set.
	lines map[string]int
}

// lineError is a fault at a line of the file.
type lineError struct {
	line int
	error
}

func atLine(n *yaml.Node, err error) error {
	if _, placed := errors.AsType[lineError](err); placed || err == nil {
		return err
	}
	return lineError{n.Line, err}
}

func newDecoder(dir string) decoder { return decoder{dir: dir, lines: map[string]int{}} }

// set stores n at the dotted name below v, which is the struct or map called section.
func (d decoder) set(v reflect.Value, section, name string, n *yaml.Node) error {
	if v.Kind() == reflect.Map {
		return d.setEntry(v, section, name, n)
	}
	first, rest, deeper := strings.Cut(name, ".")
	fields := fieldsOf(v.Type())
	i := slices.IndexFunc(fields, func(field key) bool { return field.name == first })
	if i < 0 {
		return unknownKey(v.Type(), section, name)
	}
	inner, full := v.FieldByIndex(fields[i].Index), join(section, first)
	switch kind := inner.Kind(); {
	case deeper && (kind == reflect.Struct || kind == reflect.Map):
		return d.set(inner, full, rest, n)
	case deeper:
		return fmt.Errorf("unknown key %.80q: the nearest known key is %s", join(section, name), full)
	case fields[i].Tag.Get("path") != "":
		return d.store(inner, full, d.paths(n, kind))
	}
	return d.store(inner, full, n)
}

func (d decoder) setEntry(m reflect.Value, section, name string, n *yaml.Node) error {
	// The names of labels and of a sweep's keys have dots of their own.
	entry, rest, deeper := reflect.New(m.Type().Elem()).Elem(), "", false
	if entry.Kind() == reflect.Struct && entry.Type() != axisType {
		name, rest, deeper = strings.Cut(name, ".")
	}
	if m.IsNil() {
		m.Set(reflect.MakeMap(m.Type()))
	}
	if old := m.MapIndex(reflect.ValueOf(name)); old.IsValid() {
		entry.Set(old)
	}
	defer m.SetMapIndex(reflect.ValueOf(name), entry)
	if deeper {
		return d.set(entry, join(section, name), rest, n)
	}
	return d.store(entry, join(section, name), n)
}

// store puts n in v, whose key is name.
func (d decoder) store(v reflect.Value, name string, n *yaml.Node) error {
	n = resolved(n)
	if kind := v.Kind(); kind == reflect.Map || kind == reflect.Struct && v.Type() != axisType {
		return d.storeSection(v, name, n)
	}
	if line, again := d.lines[name]; again {
		return fmt.Errorf("%s is set twice, also on line %d", name, line)
	}
	d.lines[name] = n.Line
	if err := storeValue(v, n); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// storeSection goes on after an error, so that a failure can be recorded in the folder that the file names.
func (d decoder) storeSection(v reflect.Value, section string, n *yaml.Node) (first error) {
	if isNull(n) {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		var example string
		if v.Kind() == reflect.Struct {
			example = ", such as " + join(section, fieldsOf(v.Type())[0].name)
		}
		return atLine(n, fmt.Errorf("%s must hold KEY: VALUE pairs%s, not %s", cmp.Or(section, "a job file"), example, describe(n)))
	}
	pairs, first := pairsOf(n, section, 0)
	for _, p := range pairs {
		first = cmp.Or(first, atLine(p.key, d.set(v, section, p.key.Value, p.value)))
	}
	return first
}

type pair struct{ key, value *yaml.Node }

// pairsOf lists a mapping's entries, with those that it merges in with <<.
func pairsOf(n *yaml.Node, section string, depth int) (pairs []pair, err error) {
	const maxDepth = 4
	var merged []*yaml.Node
	lines := map[string]int{}
	for entry := range slices.Chunk(n.Content, 2) {
		k, value := resolved(entry[0]), resolved(entry[1])
		switch line, again := lines[k.Value]; {
		case k.Kind != yaml.ScalarNode:
			err = cmp.Or(err, atLine(k, fmt.Errorf("a key must be a word, not %s", describe(k))))
		case again:
			err = cmp.Or(err, atLine(k, fmt.Errorf("%s is set twice, also on line %d", join(section, k.Value), line)))
		case k.Tag == "!!merge" && value.Kind == yaml.MappingNode && depth < maxDepth:
			merged, lines[k.Value] = append(merged, value), k.Line
		case k.Tag == "!!merge":
			err = cmp.Or(err, atLine(k, fmt.Errorf("<< merges one mapping, at most %d deep", maxDepth)))
		default:
			pairs, lines[k.Value] = append(pairs, pair{k, value}), k.Line
		}
	}
	for _, m := range merged {
		inherited, failed := pairsOf(m, section, depth+1)
		pairs = append(pairs, slices.DeleteFunc(inherited, func(p pair) bool { return lines[p.key.Value] > 0 })...)
		err = cmp.Or(err, failed)
	}
	return pairs, err
}

// paths returns n with its paths made relative to the job file. A comma does not split a path.
func (d decoder) paths(n *yaml.Node, kind reflect.Kind) *yaml.Node {
	out := *resolved(n)
	switch {
	case out.Kind == yaml.SequenceNode && kind == reflect.Slice:
		out.Content = slices.Clone(out.Content)
		for i, item := range out.Content {
			out.Content[i] = d.paths(item, reflect.String)
		}
	case out.Kind != yaml.ScalarNode || isNull(&out) || out.Value == "":
	case kind == reflect.Slice:
		return &yaml.Node{Kind: yaml.SequenceNode, Line: out.Line, Content: []*yaml.Node{d.paths(n, reflect.String)}}
	case strings.HasPrefix(out.Value, "~/") && os.Getenv("HOME") != "":
		out.Value = filepath.Join(os.Getenv("HOME"), out.Value[2:])
	case d.dir != "" && !filepath.IsAbs(out.Value) && !strings.Contains(out.Value, "://"):
		out.Value = filepath.Join(d.dir, out.Value)
	}
	return &out
}
