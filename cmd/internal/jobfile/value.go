package jobfile

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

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

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.SequenceNode:
		return "a list"
	case yaml.MappingNode:
		return "KEY: VALUE pairs"
	}
	return fmt.Sprintf("%.60q", n.Value)
}

// storeValue replaces v, which is no section. Null leaves the default.
func storeValue(v reflect.Value, n *yaml.Node) error {
	switch kind := v.Kind(); {
	case v.Type() == axisType:
		return v.Addr().Interface().(*Axis).decode(n)
	case isNull(n) && n.Value == "" && (v.CanInt() || v.CanUint() || v.CanFloat()):
		// A file that was cut off after the colon must not bring the default back.
		return errors.New("has no value")
	case isNull(n):
		return nil
	case kind == reflect.Slice:
		return storeList(v, n)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return storeScalar(v.Elem(), n)
	}
	return storeScalar(v, n)
}

// storeList takes a list, or text with commas.
func storeList(v reflect.Value, n *yaml.Node) error {
	items := n.Content
	if n.Kind == yaml.MappingNode {
		return fmt.Errorf("must be a list, not %s", describe(n))
	}
	if n.Kind == yaml.ScalarNode {
		for item := range strings.SplitSeq(n.Value, ",") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, scalar(item))
			}
		}
	}
	v.SetZero()
	for _, item := range items {
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		if err := storeScalar(v.Index(v.Len()-1), resolved(item)); err != nil {
			return fmt.Errorf("each item %w", err)
		}
	}
	return nil
}

var truths = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func storeScalar(v reflect.Value, n *yaml.Node) error {
	text, wanted, ok := strings.TrimSpace(n.Value), "", true
	switch {
	case v.Type() == reflect.TypeFor[time.Duration]():
		d, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
		v.SetInt(int64(d))
		wanted, ok = "a time with its unit, such as 30s or 5m", err == nil
	case v.CanInt():
		i, err := strconv.ParseInt(plainDigits(text), 10, v.Type().Bits())
		v.SetInt(i)
		wanted, ok = "a whole number", err == nil
	case v.CanUint():
		u, err := strconv.ParseUint(plainDigits(text), 10, v.Type().Bits())
		v.SetUint(u)
		wanted, ok = "a whole number from 0", err == nil
	case v.CanFloat():
		f, err := strconv.ParseFloat(text, 64)
		v.SetFloat(f)
		wanted, ok = "a number such as 0.05", err == nil && !math.IsNaN(f-f)
	case v.Kind() == reflect.Bool:
		truth, known := truths[strings.ToLower(text)]
		v.SetBool(truth)
		wanted, ok = "true or false", known
	default:
		v.SetString(n.Value)
		wanted = "one value"
	}
	if !ok || n.Kind != yaml.ScalarNode {
		return fmt.Errorf("must be %s, not %s", wanted, describe(n))
	}
	return nil
}

// plainDigits spells out 1e6 and 1_000_000. It leaves 1.000, which some write for a thousand.
func plainDigits(text string) string {
	f, err := strconv.ParseFloat(text, 64)
	if err == nil && math.Abs(f) <= 1<<53 && !strings.HasSuffix(text, ".000") {
		return strconv.FormatFloat(f, 'f', -1, 64)
	}
	return text
}
