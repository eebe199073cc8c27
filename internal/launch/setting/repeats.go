package setting

import (
	"encoding/csv"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// RefuseRepeats makes it an error to give a flag again with another value, which would take the place of the first.
// It leaves out lists, as each use adds to them.
func RefuseRepeats(flags *pflag.FlagSet) {
	flags.VisitAll(func(f *pflag.Flag) {
		_, isList := f.Value.(pflag.SliceValue)
		switch {
		case f.Value.Type() == "stringToString":
			f.Value = &pairsValue{Value: f.Value, given: map[string]string{}}
		case !isList:
			f.Value = &singleValue{Value: f.Value}
		}
	})
}

// singleValue is a flag that holds one value.
type singleValue struct {
	pflag.Value
	given bool
}

// Set compares the values as the flag prints them, so that 60s equals 1m.
func (v *singleValue) Set(text string) error {
	first := v.String()
	if err := v.Value.Set(text); err != nil {
		return err
	}
	if v.given && v.String() != first {
		return fmt.Errorf("it takes one value, and is also given as %.80q", first)
	}
	v.given = true
	return nil
}

// IsBoolFlag tells pflag how to show the flag in its help.
func (v *singleValue) IsBoolFlag() bool { return v.Type() == "bool" }

// pairsValue is a flag of KEY=VALUE pairs, which holds one value for each key.
type pairsValue struct {
	pflag.Value
	given map[string]string
}

func (v *pairsValue) Set(text string) (err error) {
	if err := v.Value.Set(text); err != nil {
		return err
	}
	// pflag reads a text with several equals signs as a line of CSV.
	pairs := []string{strings.Trim(text, `"`)}
	if strings.Count(text, "=") > 1 {
		if pairs, err = csv.NewReader(strings.NewReader(text)).Read(); err != nil {
			return err
		}
	}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		if first, again := v.given[key]; again && first != value {
			return fmt.Errorf("%.80q takes one value, and is also given as %.80q", key, first)
		}
		v.given[key] = value
	}
	return nil
}
