package closures

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"
)

// Shape describes how a type is encoded, so that two builds can compare
// theirs. It refuses a type that would not come back whole.
func Shape(t reflect.Type) (string, error) { return shape(t, nil) }

func shape(t reflect.Type, within []reflect.Type) (string, error) {
	if err := checkEmbedding(t); err != nil {
		return "", err
	}
	if slices.Contains(within, t) || encodesItself(t) {
		return t.String(), nil
	}
	within = append(within, t)
	var prefix string
	switch t.Kind() {
	case reflect.Struct:
		return structShape(t, within)
	case reflect.Pointer:
		prefix = "*"
	case reflect.Slice:
		prefix = "[]"
	case reflect.Array:
		prefix = fmt.Sprintf("[%d]", t.Len())
	case reflect.Map:
		key, err := shape(t.Key(), within)
		if err != nil {
			return "", err
		}
		prefix = "map[" + key + "]"
	case reflect.Chan, reflect.Func, reflect.Interface, reflect.UnsafePointer, reflect.Uintptr, reflect.Complex64, reflect.Complex128:
		return "", fmt.Errorf("%s is not plain data", t)
	default:
		return t.Kind().String(), nil
	}
	element, err := shape(t.Elem(), within)
	return prefix + element, err
}

func encodesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[encoding.BinaryUnmarshaler]()) || p.Implements(reflect.TypeFor[cbor.Unmarshaler]())
}

// checkEmbedding refuses a struct that would inherit the encoding of one of its fields, and so drop the others.
func checkEmbedding(t reflect.Type) error {
	if t.Kind() != reflect.Struct || t.NumField() < 2 {
		return nil
	}
	for field := range t.Fields() {
		if field.Anonymous && encodesItself(field.Type) {
			return fmt.Errorf("%s embeds %s, whose encoding would hide the other fields: give the field a name", t, field.Type)
		}
	}
	return nil
}

func structShape(t reflect.Type, within []reflect.Type) (string, error) {
	var fields []string
	for field := range t.Fields() {
		tag := cmp.Or(field.Tag.Get("cbor"), field.Tag.Get("json"))
		name, _, _ := strings.Cut(tag, ",")
		switch {
		case tag == "-", field.Name == "_":
			continue
		case !field.IsExported() && (!field.Anonymous || field.Type.Kind() != reflect.Struct):
			return "", fmt.Errorf("field %s of %s would be lost: export it, or tag it `cbor:\"-\"`", field.Name, t)
		}
		inner, err := shape(field.Type, within)
		if err != nil {
			return "", err
		}
		fields = append(fields, cmp.Or(name, field.Name)+" "+inner)
	}
	return "struct{" + strings.Join(fields, "; ") + "}", nil
}
