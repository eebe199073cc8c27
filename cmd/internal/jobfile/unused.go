package jobfile

import (
	"slices"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train"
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

// dropOverruled unsets keys of the file that this run has no use for, so that they are not refused. There are two cases.
// A flag may have replaced what a key belongs to, as --model linear does for model.dim: a flag must beat the file.
// Or the key is there for the trials of the file's sweep: one file must serve both muster run and muster sweep.
func (src Source) dropOverruled(s *Settings, inFile train.Config) {
	isIn := func(list []train.UnusedSetting, key string) bool {
		return slices.ContainsFunc(list, func(u train.UnusedSetting) bool { return u.Key == key })
	}
	unusedByFile, unusedBySweep := inFile.Unused(), s.Trainer.Unused(s.Trials()...)
	for _, unused := range s.Trainer.Unused() {
		given := slices.ContainsFunc(src.Overrides, func(o Override) bool { return o.Sets(unused.Key) })
		neverUsed := isIn(unusedByFile, unused.Key) && isIn(unusedBySweep, unused.Key)
		if !given && !neverUsed {
			k, _ := s.key(unused.Key)
			k.Reset()
		}
	}
}
