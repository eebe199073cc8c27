package jobfile

import (
	"errors"
	"fmt"
	"math"
	"regexp"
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
	switch to := to.(type) {
	case *option:
		return to.decode(n)
	case *Axis:
		return to.decode(n)
	case *int, *int64, *uint64, *float64, *time.Duration:
		// A file that was cut off after the colon must not bring the default back.
		if isNull(n) && n.Value == "" {
			return errors.New("has no value")
		}
	}
	if isNull(n) {
		return nil
	}
	switch to := to.(type) {
	case *[]string:
		return decodeList(n, to)
	case *[]int:
		return decodeList(n, to)
	case **bool:
		return decodeOptional(n, to)
	case **int:
		return decodeOptional(n, to)
	case **float64:
		return decodeOptional(n, to)
	}
	return decodeScalar(n, to)
}

// decodeOptional makes a new value. The library would write through the old pointer, which copies of the settings share.
func decodeOptional[T any](n *yaml.Node, to **T) error {
	value := new(T)
	if err := decodeScalar(n, value); err != nil {
		return err
	}
	*to = value
	return nil
}

// decodeList takes a list, or text with commas.
func decodeList[T any](n *yaml.Node, to *[]T) error {
	if n.Kind == yaml.MappingNode {
		return fmt.Errorf("must be a list, not %s", describe(n))
	}
	items := n.Content
	for item := range strings.SplitSeq(n.Value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, scalar(item))
		}
	}
	*to = nil
	for _, item := range items {
		var value T
		if err := decodeScalar(resolved(item), &value); err != nil {
			return fmt.Errorf("each item %w", err)
		}
		*to = append(*to, value)
	}
	return nil
}

var (
	wholeNumber = regexp.MustCompile(`^[-+]?(0|[1-9]\d*)$`)
	truth       = regexp.MustCompile(`^(true|false|yes|no|on|off)$`)
)

var days = regexp.MustCompile(`^(-?\d+(?:\.\d+)?)d`)

// daysAsHours respells a time such as 1d12h, since hours are the library's largest unit.
func daysAsHours(text string) string {
	match := days.FindStringSubmatch(text)
	if match == nil {
		return text
	}
	// Too many days to parse give an infinity, which the library refuses.
	count, _ := strconv.ParseFloat(match[1], 64)
	return strconv.FormatFloat(24*count, 'f', -1, 64) + "h" + text[len(match[0]):]
}

// decodeScalar respells one value for the library, which would refuse a number in quotes, cut 2.5 down to 2, and read 010 as 8.
func decodeScalar(n *yaml.Node, to any) error {
	plain := scalar(strings.TrimSpace(n.Value))
	var wanted string
	var ok bool
	switch to.(type) {
	case *string:
		plain.Tag, plain.Value = "!!str", n.Value
		wanted, ok = "one value", true
	case *time.Duration:
		plain.Tag, plain.Value = "!!str", daysAsHours(strings.ReplaceAll(plain.Value, " ", ""))
		wanted, ok = "a time with its unit, such as 30s or 5m", true
	case *bool:
		plain.Value = strings.ToLower(plain.Value)
		wanted, ok = "true or false", truth.MatchString(plain.Value)
	case *float64:
		f, err := strconv.ParseFloat(plain.Value, 64)
		plain.Value = strconv.FormatFloat(f, 'e', -1, 64)
		wanted, ok = "a number such as 0.05", err == nil && !math.IsNaN(f) && !math.IsInf(f, 0)
	case *int, *int64, *uint64:
		plain.Tag, plain.Value = "!!int", plainDigits(plain.Value)
		wanted, ok = "a whole number", wholeNumber.MatchString(plain.Value)
	default:
		panic(fmt.Sprintf("no key of a job file holds a %T", to))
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
