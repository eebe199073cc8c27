package main

import (
	"errors"
	"fmt"
	"go/constant"
	"go/format"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// declarations describes the module as its users can know it. Given the real packages, apidiff would
// compare an internal type by its name alone. Here such a type is declared in full under its
// public alias, so its fields and methods are guarded, and it is free to move.
func (m *module) declarations() (api, error) {
	homes := map[string]types.Object{}
	for _, p := range m.public {
		for _, object := range exported(p) {
			if name, ok := aliased(object); ok {
				homes[name] = object
			}
		}
	}
	a := api{}
	for _, p := range m.public {
		d := declarer{pkg: p, homes: homes, imports: map[string]bool{}}
		text, err := d.file()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.Path(), err)
		}
		folder, _ := m.folder(p.Path())
		a[folder] = text
	}
	return a, nil
}

// aliased gives the full name of the internal type that an alias names directly.
func aliased(object types.Object) (string, bool) {
	if alias, ok := object.Type().(*types.Alias); ok && alias.Obj() == object {
		if named, ok := alias.Rhs().(*types.Named); ok && named.Obj().Pkg() != nil && isInternal(named.Obj().Pkg().Path()) {
			return named.Obj().Pkg().Path() + "." + named.Obj().Name(), true
		}
	}
	return "", false
}

// declarer writes one package's declarations.
type declarer struct {
	pkg *types.Package
	// homes gives the public alias of an internal type, by the type's full name.
	homes   map[string]types.Object
	imports map[string]bool
	body    strings.Builder
	err     error
}

func (d *declarer) printf(format string, args ...any) { fmt.Fprintf(&d.body, format, args...) }

func (d *declarer) file() (string, error) {
	for _, object := range exported(d.pkg) {
		d.printf("\n")
		switch object := object.(type) {
		case *types.Const:
			d.constant(object)
		case *types.Var:
			d.printf("var %s %s\n", object.Name(), d.text(object.Type()))
		case *types.Func:
			d.function("", object)
		case *types.TypeName:
			d.typeName(object)
		}
	}
	head := fmt.Sprintf("package %s\n\n", d.pkg.Name())
	for _, path := range slices.Sorted(maps.Keys(d.imports)) {
		head += fmt.Sprintf("import %q\n", path)
	}
	text, err := format.Source([]byte(head + d.body.String()))
	return string(text), errors.Join(d.err, err)
}

func (d *declarer) qualify(p *types.Package) string {
	switch {
	case p == d.pkg:
		return ""
	case isInternal(p.Path()):
		return p.Path()
	}
	d.imports[p.Path()] = true
	return p.Name()
}

var internalName = regexp.MustCompile(`\w[\w./-]*/internal\b[\w/-]*\.\w+`)

// text spells a type with public names only.
func (d *declarer) text(t types.Type) string {
	return internalName.ReplaceAllStringFunc(types.TypeString(t, d.qualify), func(name string) string {
		if home := d.homes[name]; home != nil {
			return strings.TrimPrefix(d.qualify(home.Pkg())+"."+home.Name(), ".")
		}
		d.err = errors.Join(d.err, fmt.Errorf("the API mentions %s, which has no public name", name))
		return "any"
	})
}

func (d *declarer) constant(c *types.Const) {
	kind, value := d.text(c.Type()), c.Val().ExactString()
	if strings.HasPrefix(kind, "untyped ") {
		kind = ""
	}
	if c.Val().Kind() == constant.Float {
		// The exact form is a fraction, which Go would read as a division of integers.
		value += ".0"
	}
	d.printf("const %s %s = %s\n", c.Name(), kind, value)
}

func (d *declarer) function(receiver string, f *types.Func) {
	d.printf("func %s%s%s\n", receiver, f.Name(), strings.TrimPrefix(d.text(f.Type()), "func"))
}

func (d *declarer) typeName(object *types.TypeName) {
	if alias, ok := object.Type().(*types.Alias); ok {
		if name, _ := aliased(object); d.homes[name] != object {
			d.printf("type %s%s = %s\n", object.Name(), d.parameters(alias.TypeParams(), true), d.text(alias.Rhs()))
			return
		}
	}
	named := types.Unalias(object.Type()).(*types.Named)
	d.printf("type %s%s ", object.Name(), d.parameters(named.TypeParams(), true))
	if s, ok := named.Underlying().(*types.Struct); ok {
		d.fields(s)
	} else {
		d.printf("%s\n", d.text(named.Underlying()))
	}
	ofValue := types.NewMethodSet(named)
	for selection := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		if method := selection.Obj().(*types.Func); method.Exported() {
			pointer := "*"
			if ofValue.Lookup(nil, method.Name()) != nil {
				pointer = ""
			}
			d.function(fmt.Sprintf("(%s%s%s) ", pointer, object.Name(), d.parameters(named.TypeParams(), false)), method)
		}
	}
}

func (d *declarer) parameters(list *types.TypeParamList, constrained bool) string {
	var texts []string
	for p := range list.TypeParams() {
		text := p.Obj().Name()
		if constrained {
			text += " " + d.text(p.Constraint())
		}
		texts = append(texts, text)
	}
	if texts == nil {
		return ""
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

// fields writes a struct's fields. Of the unexported ones it records only that there are some, and whether == works.
func (d *declarer) fields(s *types.Struct) {
	d.printf("struct {\n")
	hidden := false
	for field := range s.Fields() {
		switch {
		case !field.Exported():
			hidden = true
		case field.Embedded():
			d.printf("%s\n", d.text(field.Type()))
		default:
			d.printf("%s %s\n", field.Name(), d.text(field.Type()))
		}
	}
	if hidden && types.Comparable(s) {
		d.printf("_ struct{}\n")
	} else if hidden {
		d.printf("_ [0]func()\n")
	}
	d.printf("}\n")
}
