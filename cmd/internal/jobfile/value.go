package jobfile

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func scalar(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

func list(items ...*yaml.Node) *yaml.Node { return &yaml.Node{Kind: yaml.SequenceNode, Content: items} }

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.SequenceNode:
		return "a list"
	case yaml.MappingNode:
		return "KEY: VALUE pairs"
	}
	return fmt.Sprintf("%.60q", n.Value)
}

// decodeValue replaces the value that to points to. Null leaves it as it is.
func decodeValue(n *yaml.Node, to any) error {
	switch v := reflect.ValueOf(to).Elem(); {
	case v.Type() == reflect.TypeFor[Axis]():
		return to.(*Axis).decode(n)
	case isNull(n) && n.Value == "" && (v.CanInt() || v.CanUint() || v.CanFloat()):
		// A file that was cut off after the colon must not bring the default back.
		return errors.New("has no value")
	case isNull(n):
		return nil
	case v.Kind() == reflect.Slice:
		return decodeList(n, v)
	default:
		// The library would write through a pointer, which copies of the settings share.
		fresh := reflect.New(v.Type())
		err := decodeScalar(n, fresh.Interface())
		if err == nil {
			v.Set(fresh.Elem())
		}
		return err
	}
}

// decodeList takes a list, or text with commas.
func decodeList(n *yaml.Node, v reflect.Value) error {
	items := n.Content
	if n.Kind == yaml.MappingNode {
		return fmt.Errorf("must be a list, not %s", describe(n))
	}
	for item := range strings.SplitSeq(n.Value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, scalar(item))
		}
	}
	v.SetZero()
	for _, item := range items {
		next := reflect.New(v.Type().Elem())
		if err := decodeScalar(resolved(item), next.Interface()); err != nil {
			return fmt.Errorf("each item %w", err)
		}
		v.Set(reflect.Append(v, next.Elem()))
	}
	return nil
}

var (
	wholeNumber = regexp.MustCompile(`^[-+]?(0|[1-9]\d*)$`)
	truth       = regexp.MustCompile(`^(true|false|yes|no|on|off)$`)
)

// decodeScalar respells one value for the library, which would refuse a number in quotes, cut 2.5 down to 2, and read 010 as 8.
func decodeScalar(n *yaml.Node, to any) error {
	plain := scalar(strings.TrimSpace(n.Value))
	var wanted string
	var ok bool
	switch kindOf(reflect.TypeOf(to)) {
	case kindText:
		plain.Tag, plain.Value = "!!str", n.Value
		wanted, ok = "one value", true
	case kindTime:
		plain.Tag, plain.Value = "!!str", strings.ReplaceAll(plain.Value, " ", "")
		wanted, ok = "a time with its unit, such as 30s or 5m", true
	case kindTruth:
		plain.Value = strings.ToLower(plain.Value)
		wanted, ok = "true or false", truth.MatchString(plain.Value)
	case kindNumber:
		f, err := strconv.ParseFloat(plain.Value, 64)
		plain.Value = strconv.FormatFloat(f, 'e', -1, 64)
		wanted, ok = "a number such as 0.05", err == nil && !math.IsNaN(f) && !math.IsInf(f, 0)
	case kindWhole:
		plain.Tag, plain.Value = "!!int", plainDigits(plain.Value)
		wanted, ok = "a whole number", wholeNumber.MatchString(plain.Value)
	}
	if _, unsigned := to.(*uint64); unsigned {
		wanted += " from 0"
	}
	if !ok || n.Kind != yaml.ScalarNode || plain.Decode(to) != nil {
		return fmt.Errorf("must be %s, not %s", wanted, describe(n))
	}
	return nil
}

// plainDigits spells out 1e6 and 1_000_000, and drops leading zeros. It leaves 1.000, which some write for a thousand.
func plainDigits(text string) string {
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return strconv.FormatUint(n, 10)
	}
	f, err := strconv.ParseFloat(text, 64)
	if err == nil && math.Abs(f) < 1<<53 && !strings.HasSuffix(text, ".000") {
		return strconv.FormatFloat(f, 'f', -1, 64)
	}
	return text
}
