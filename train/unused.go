package train

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/model"
)

// UnusedSetting is a key whose value would have no effect, given the job's other settings.
type UnusedSetting struct {
	// Key is as in a job file, and Cause is for people.
	Key, Cause string
}

// Err returns the refusal of the setting, which has the reason "bad_config".
func (u UnusedSetting) Err() error {
	return setting.Invalid("%s: %s, so it would have no effect", u.Key, u.Cause)
}

// Unused lists the settings that would have no effect on a [Job], or with trials, on any trial of a [Sweep].
// Their Run methods refuse these, and also those that only the data or an earlier model shows to be so.
func (c Config) Unused(trials ...Trial) []UnusedSetting { return c.unused(nil, trials) }

// unused takes the data into account, unless that is nil.
func (c Config) unused(data *prepared, trials []Trial) (unused []UnusedSetting) {
	if c.Data.Follow && len(trials) > 0 {
		return []UnusedSetting{{"data.follow", streamNotSwept}}
	}
	unused = c.unusedByFollowing()
	all := []situation{{Config: c, data: data}}
	if len(trials) > 0 {
		all = nil
	}
	for _, t := range trials {
		t.Train.HoldOut, t.Train.InitFrom = c.Train.HoldOut, c.Train.InitFrom
		// A trial with an impossible value fails alone, for that cause.
		if cmp.Or(t.Err, t.Model.validate(), t.Train.validate()) == nil {
			all = append(all, situation{Config: Config{Data: c.Data, Model: t.Model, Train: t.Train}, data: data, inSweep: true})
		}
	}
	for _, key := range conditionalKeys {
		var causes []string
		for _, s := range all {
			if key.isSet(s.Config) {
				causes = append(causes, key.whyUnused(s))
			}
		}
		if len(causes) > 0 && !slices.Contains(causes, "") {
			unused = append(unused, UnusedSetting{key.name, causes[0]})
		}
	}
	return unused
}

// situation is what is known of one fit. Its data is nil before the scan.
type situation struct {
	Config
	data    *prepared
	inSweep bool
}

// definition returns that of the model's type, if that can be known yet.
func (s situation) definition() (d model.Definition, known bool) {
	name := s.Model.Type
	switch {
	case name != "" || s.data == nil:
	case s.data.Origin != nil:
		name = s.data.Origin.Spec.Type
	default:
		name = model.DefaultType(s.data.Encoding)
	}
	d, err := model.Lookup(name)
	return d, err == nil
}

const sizesItself = "a module chooses its own sizes, and takes model.options"

// conditionalKeys are the keys that take effect only in some situations.
var conditionalKeys = []struct {
	name  string
	isSet func(Config) bool
	// whyUnused returns nothing where the key takes effect.
	whyUnused func(situation) string
}{
	{"model.dim", func(c Config) bool { return c.Model.Dim != 0 }, func(s situation) string {
		d, known := s.definition()
		if model.IsModule(d.Name) {
			return sizesItself
		}
		if known && !d.Embeds {
			return fmt.Sprintf("a %s model has no embeddings", d.Name)
		}
		hasFields := s.data == nil || len(s.data.Encoding.Fields) > 0
		return when(!hasFields && d.DimIsForKeys, "images and vectors have no embeddings")
	}},
	{"model.hidden", func(c Config) bool { return len(c.Model.Hidden) > 0 }, func(s situation) string {
		d, known := s.definition()
		if model.IsModule(d.Name) {
			return sizesItself
		}
		return when(known && !d.Layered, fmt.Sprintf("the model type %s has no hidden layers", d.Name))
	}},
	{"model.options", func(c Config) bool { return len(c.Model.Options) > 0 }, whyNoModule},
	{"model.expire_after", func(c Config) bool { return c.Model.ExpireAfter != 0 }, func(s situation) string {
		return when(!s.Data.Follow, "it is for a job with --follow")
	}},
	{"train.device", func(c Config) bool { return c.Train.device() != Defaults().Train.Device }, whyNoModule},
	{"train.schedule", func(c Config) bool { return c.Train.Schedule != "" }, func(s situation) string {
		judged := s.Train.Epochs == 0 || len(s.Data.Validation) > 0 || s.inSweep
		return when(s.Train.Schedule == "plateau" && !judged,
			"plateau follows held-out rows, and train.epochs without data.validation has none")
	}},
	{"train.l1", func(c Config) bool { return c.Train.L1 != 0 }, func(s situation) string {
		d, _ := s.definition()
		return when(s.Train.Optimizer == "ftrl" && d.Unweighted, "ftrl applies it to linear weights alone, and "+d.Name+" has none")
	}},
	{"train.round", func(c Config) bool { return c.Train.Round != Defaults().Train.Round }, func(s situation) string {
		return when(s.Train.Mode != modeSync, "only train.mode sync has rounds")
	}},
	{"train.hold_out", func(c Config) bool { return c.Train.HoldOut != 0 }, whyNoHoldOut},
	{"data.time", func(c Config) bool { return c.Data.Time != "" }, whyNoHoldOut},
	{"data.group", func(c Config) bool { return c.Data.Group != "" }, func(s situation) string {
		scored := s.Train.Epochs == 0 || len(s.Data.Validation)+len(s.Data.Test) > 0 || s.inSweep
		return when(!scored, "train.epochs without data.validation or data.test scores no rows (muster eval has --group too)")
	}},
	{"train.patience", func(c Config) bool { return c.Train.Patience != 0 }, whyNoEarlyStop},
	{"train.max_epochs", func(c Config) bool { return c.Train.MaxEpochs != 0 }, whyNoEarlyStop},
}

func whyNoModule(s situation) string {
	d, known := s.definition()
	return when(known && !model.IsModule(d.Name), fmt.Sprintf("it is for a PyTorch module, and the model type is %s", d.Name))
}

func whyNoHoldOut(s situation) string {
	if len(s.Data.Validation) > 0 {
		return "data.validation takes the place of held-out rows"
	}
	return when(s.Train.Epochs > 0 && !s.inSweep, "train.epochs trains on every row and holds none out")
}

func whyNoEarlyStop(s situation) string {
	return when(s.Train.Epochs > 0, "it is for early stopping, which train.epochs turns off")
}

func when(condition bool, cause string) string {
	if condition {
		return cause
	}
	return ""
}
