package jobfile

import (
	"slices"

	"github.com/muster/muster/internal/setting"
)

// refuseUnused names a setting that would have no effect on the job, or on any trial if it is a sweep.
func (s Settings) refuseUnused() error {
	if unused := s.Trainer.Unused(s.Trials()...); len(unused) > 0 {
		return unused[0].Err()
	}
	return nil
}

// refuseIdleSweep refuses a key of the sweep section on a command line that starts no sweep. A file may have them, as it serves both.
func (src Source) refuseIdleSweep(s Settings) error {
	i := slices.IndexFunc(src.Overrides, func(o Override) bool { return o.Sets("sweep") })
	switch {
	case i < 0:
		return nil
	case src.OneModel:
		return setting.Invalid("%s: %s is for muster sweep, and this command trains one model", src.Overrides[i].Flag, src.Overrides[i].Key)
	case len(s.Sweep.Try) == 0:
		return setting.Invalid("%s: %s is for a sweep: say what to try, with --try KEY=V1,V2,... or with sweep.try in a job file",
			src.Overrides[i].Flag, src.Overrides[i].Key)
	}
	return nil
}

// dropSweepsSettings unsets the keys that the file has only for its sweep, such as a model.dim for the
// types that it tries beside linear. So one file serves both muster run and muster sweep.
func (src Source) dropSweepsSettings(s *Settings) {
	defaults, trials := Defaults(), s.Trials()
	if len(trials) == 0 {
		return
	}
	unusedBySweep := map[string]bool{}
	for _, unused := range s.Trainer.Unused(trials...) {
		unusedBySweep[unused.Key] = true
	}
	for _, unused := range s.Trainer.Unused() {
		overridden := slices.ContainsFunc(src.Overrides, func(o Override) bool { return o.Sets(unused.Key) })
		if k, _ := findKey(unused.Key); !overridden && !unusedBySweep[unused.Key] {
			k.in(s).Set(k.in(&defaults))
		}
	}
}
