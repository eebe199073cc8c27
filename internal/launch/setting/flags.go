package setting

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// KeyAnnotation is the annotation in which a flag names its key of the job file.
const KeyAnnotation = "key"

// AddFlags defines the settings' flags, which set the fields and have their present values as defaults.
func (t Table) AddFlags(flags *pflag.FlagSet) {
	for _, s := range t {
		if s.Flag == "" {
			continue
		}
		switch to := s.To.(type) {
		case *string:
			flags.StringVar(to, s.Flag, *to, s.Usage())
		case *bool:
			flags.BoolVar(to, s.Flag, *to, s.Usage())
		case *int:
			flags.IntVar(to, s.Flag, *to, s.Usage())
		case *int64:
			flags.Int64Var(to, s.Flag, *to, s.Usage())
		case *uint64:
			flags.Uint64Var(to, s.Flag, *to, s.Usage())
		case *float64:
			flags.Float64Var(to, s.Flag, *to, s.Usage())
		case *time.Duration:
			flags.DurationVar(to, s.Flag, *to, s.Usage())
		case *map[string]string:
			flags.StringToStringVar(to, s.Flag, *to, s.Usage())
		case **int:
			flags.Var(optionalInt{to}, s.Flag, s.Usage())
		default:
			panic(fmt.Sprintf("--%s: no flag holds a %T", s.Flag, to))
		}
		if s.Key != "" {
			flags.Lookup(s.Flag).Annotations = map[string][]string{KeyAnnotation: {s.Key}}
		}
	}
}

// Usage returns the flag's help.
func (s Setting) Usage() string {
	usage := s.Summary()
	usage = strings.ToLower(usage[:1]) + usage[1:]
	if s.Choices != nil {
		usage += ": " + s.ChoiceList()
	}
	if s.Unset != "" {
		usage += " (default " + s.Unset + ")"
	}
	return usage
}

// ChoiceList returns the choices as in "a, b or c".
func (s Setting) ChoiceList() string {
	last := len(s.Choices) - 1
	return strings.Join(s.Choices[:last], ", ") + " or " + s.Choices[last]
}

// ReadEnvironment gives each of the settings' flags that is not on the command line the value of its variable.
// It goes on after an error, so that the failure can be recorded in the folder that a later variable names.
func (t Table) ReadEnvironment(flags *pflag.FlagSet) (first error) {
	for _, s := range t {
		variable := "MUSTER_" + strings.ToUpper(strings.ReplaceAll(s.Flag, "-", "_"))
		value := os.Getenv(variable)
		// The restart code's variable is weaker than the job file: see discovery.RestartCode.
		if s.Flag == "" || s.Flag == "restart-exit-code" || value == "" || flags.Changed(s.Flag) {
			continue
		}
		if err := flags.Set(s.Flag, value); err != nil && first == nil {
			first = Invalid("%s: %v", variable, err)
		}
	}
	return first
}

// optionalInt is a flag whose field stays nil until the flag is given.
type optionalInt struct{ to **int }

func (o optionalInt) Type() string { return "int" }

func (o optionalInt) String() string {
	if *o.to == nil {
		return ""
	}
	return strconv.Itoa(**o.to)
}

func (o optionalInt) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil {
		return errors.New("not a whole number")
	}
	*o.to = &n
	return nil
}
