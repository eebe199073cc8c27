package jobfile

import (
	"cmp"
	"errors"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train"
)

// Source is where a job's settings come from.
type Source struct {
	// Path names the job file, if there is one.
	Path string
	// Overrides beat the file, and a later one beats an earlier.
	Overrides []Override
	// OneModel says that the command trains one model, even if the file has a sweep section.
	OneModel bool
}

// Override is a key's value from the command line.
type Override struct {
	// Flag is what the user typed, such as --epochs.
	Flag, Key string
	// Value is written as after --set KEY=. If Items is set it stands in its place, as a list.
	Value string
	Items []string
}

// Set turns the text after --set into an override.
func Set(text string) (Override, error) {
	name, value, found := strings.Cut(text, "=")
	if !found {
		return Override{}, setting.Invalid("--set: write KEY=VALUE, not %.80q", text)
	}
	return Override{Flag: "--set", Key: strings.TrimSpace(name), Value: value}, nil
}

// Sets turns the texts after each --set into overrides. It refuses two that give one key different values.
func Sets(texts []string) (overrides []Override, err error) {
	for i, text := range texts {
		o, err := Set(text)
		if err != nil {
			return nil, err
		}
		if first := slices.IndexFunc(overrides, o.contradicts); first >= 0 {
			return nil, setting.Invalid("--set: a key is given twice, by %.80q and %.80q: give it one value, or one list", texts[first], texts[i])
		}
		overrides = append(overrides, o)
	}
	return overrides, nil
}

// contradicts reports whether the order of two overrides matters. That covers a key which one of them sets within its section.
func (o Override) contradicts(other Override) bool {
	one, another := Defaults(), Defaults()
	// An override that cannot be applied is refused later, with its own cause.
	err := errors.Join(o.apply(&one), other.apply(&one), other.apply(&another), o.apply(&another))
	return err == nil && !reflect.DeepEqual(one, another)
}

// Sets reports whether the override gives a value to the named key, or to any key of the named section.
func (o Override) Sets(name string) bool {
	s, d := Defaults(), newDecoder("")
	// The keys that were read before an error still count.
	_ = o.decode(d, &s)
	for key := range d.lines {
		if key == name || strings.HasPrefix(key, name+".") {
			return true
		}
	}
	return false
}

// ReadingOptions turns the texts after --set into options for files that a saved model reads.
func ReadingOptions(texts []string) (train.DataOptions, error) {
	overrides, err := Sets(texts)
	if err != nil {
		return train.DataOptions{}, err
	}
	s := Defaults()
	for _, o := range overrides {
		if err := o.apply(&s); err != nil {
			return train.DataOptions{}, setting.Invalid("--set: %v", err)
		}
		if k, _ := findKey(o.Key); !strings.HasPrefix(o.Key, "data.") || k.Tag.Get("path") != "" {
			return train.DataOptions{}, setting.Invalid("--set: %s does not say how to read a file, as data.delimiter does", o.Key)
		}
	}
	return s.Trainer.Data.DataOptions, nil
}

func (o Override) apply(s *Settings) error { return o.decode(newDecoder(""), s) }

func (o Override) decode(d decoder, s *Settings) (err error) {
	n := &yaml.Node{Kind: yaml.SequenceNode}
	for _, item := range o.Items {
		n.Content = append(n.Content, scalar(item))
	}
	if k, known := findKey(o.Key); o.Items == nil && known && k.Type.Kind() == reflect.String {
		n = scalar(o.Value)
	} else if o.Items == nil {
		if n, err = inline(o.Value); err != nil {
			return err
		}
	}
	return d.set(reflect.ValueOf(s).Elem(), "", o.Key, n)
}

// resolve returns valid settings from the file's text and the overrides. With an error, it returns as much as it could read.
func (src Source) resolve(text string) (Settings, error) {
	s, d := Defaults(), newDecoder(src.dir())
	var failed error
	if src.Path != "" {
		root, err := parse(text)
		if err == nil {
			err = d.storeSection(reflect.ValueOf(&s).Elem(), "", root)
		}
		failed = src.inFile(err)
	}
	inFile := s.Trainer
	for _, o := range src.Overrides {
		if err := o.apply(&s); err != nil {
			failed = cmp.Or(failed, setting.Invalid("%s: %v", o.Flag, err))
		}
	}
	if failed != nil {
		return s, failed
	}
	if err := s.validate(); err != nil {
		return s, src.blame(err, d.lines)
	}
	if err := src.refuseIdleSweep(s); err != nil {
		return s, err
	}
	if src.OneModel || len(s.Sweep.Try) == 0 {
		src.dropOverruled(&s, inFile)
	}
	return s, nil
}

// blame adds to an error that starts with a key where that key was set.
func (src Source) blame(err error, lines map[string]int) error {
	if err == nil {
		return nil
	}
	name, _, _ := strings.Cut(err.Error(), ":")
	if name == "--restart-exit-code" {
		name = "cluster.restart_exit_code"
	}
	for i := len(src.Overrides) - 1; i >= 0; i-- {
		if o := src.Overrides[i]; o.Key == name && strings.HasPrefix(err.Error(), o.Flag) {
			return err
		} else if o.Key == name {
			return setting.Invalid("%s: %v", o.Flag, err)
		}
	}
	switch line, found := lines[name]; {
	case found:
		return src.inFile(lineError{line, err})
	case name == "data.train":
		return src.inFile(errors.New("name the training data, with --train FILE or with data.train in a job file"))
	}
	return err
}

func (src Source) inFile(err error) error {
	switch placed, hasLine := errors.AsType[lineError](err); {
	case err == nil:
		return nil
	case src.Path == "":
		return setting.Invalid("%v", err)
	case hasLine:
		return setting.Invalid("%s: line %d: %v", src.Path, placed.line, err)
	}
	return setting.Invalid("%s: %v", src.Path, err)
}

// piped reports whether the file is standard input or a shell's <(...), which can be read only once.
func (src Source) piped() bool {
	return src.Path == "/dev/stdin" || strings.HasPrefix(src.Path, "/dev/fd/") || strings.HasPrefix(src.Path, "/proc/self/fd/")
}

func (src Source) dir() string {
	if src.piped() {
		return ""
	}
	return filepath.Dir(src.absolute())
}

// absolute does not follow links, so that paths stay the same when a link is swapped.
func (src Source) absolute() string {
	if path, err := filepath.Abs(src.Path); err == nil {
		return path
	}
	return src.Path
}
