package train

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
)

// specOf fills in what the job leaves open about its model.
func (d *prepared) specOf(m Model) (model.Spec, error) {
	if d.trainsModule(m) {
		return d.moduleSpec(m)
	}
	if d.Origin == nil {
		return d.newSpec(m, d.evidence())
	}
	spec, err := d.Origin.specFor(m)
	if spec.Evidence.Rows > 0 {
		spec.Evidence.Rows += d.evidence().Rows
	}
	return spec, err
}

func (d *prepared) newSpec(m Model, evidence model.Evidence) (model.Spec, error) {
	enc := d.Encoding
	spec := model.Spec{
		Type: m.Type, Dim: m.Dim, Hidden: m.Hidden, BucketScale: bucketScale(d.trainingRows(), enc), ValueScale: 1, Evidence: evidence,
	}
	if enc.Sparse() {
		spec.ValueScale = d.Sample.ValueScale
	}
	spec, err := spec.Complete(enc)
	if err != nil {
		return spec, setting.Invalid("model.type: %v", err)
	}
	return spec, nil
}

// evidence describes the rows that an epoch trains on, which are fewer if Muster samples the negatives.
func (d *prepared) evidence() model.Evidence {
	if d.Encoding.Version == 1 {
		// v0.1 accepts a model with this encoding, so a fit that is new to its folder must not get a network that it would misread.
		return model.Evidence{}
	}
	rows := d.trainingRows()
	drawn := d.drawn(rows)
	return model.Evidence{Rows: drawn, Positives: d.Encoding.Positives * float64(rows) / float64(drawn)}
}

// specFor is specOf for a fit with that stored state, which may be empty.
// A fit that v0.1 began keeps the network and the rates that its variables were declared with.
func (d *prepared) specFor(m Model, stored fitState) (model.Spec, error) {
	if stored.Fixed == nil || stored.Tuned || d.Origin != nil {
		return d.specOf(m)
	}
	dim, _ := strconv.Atoi(stored.Fixed["model.dim"])
	m.Dim = cmp.Or(m.Dim, dim)
	return d.newSpec(m, model.Evidence{})
}

func (o *origin) specFor(m Model) (model.Spec, error) {
	switch s := o.Spec; {
	case m.Type != "" && m.Type != s.Type:
		return s, setting.Invalid("model.type: the model in %s is %s, not %s", o.Dir, s.Type, m.Type)
	case m.Dim != 0 && s.Dim != 0 && m.Dim != s.Dim:
		return s, setting.Invalid("model.dim: the model in %s has %d, not %d", o.Dir, s.Dim, m.Dim)
	case len(m.Hidden) > 0 && len(s.Hidden) > 0 && !slices.Equal(m.Hidden, s.Hidden):
		return s, setting.Invalid("model.hidden: the model in %s has %v, not %v", o.Dir, s.Hidden, m.Hidden)
	}
	return o.Spec, nil
}

// bucketScale scales the buckets down when there are few rows for each numeric column. A model then
// follows the numbers' slopes first, and learns the noise in their buckets only later.
func bucketScale(rows int64, enc *feature.Encoding) float32 {
	const ampleRows = 1000
	return float32(min(math.Sqrt(float64(rows)/float64(ampleRows*max(enc.DenseWidth(), 1))), 1))
}

func holdOutShare(t Train, rows int64) float64 {
	return cmp.Or(t.HoldOut, min(10/math.Sqrt(float64(rows)), 0.2))
}

// batchSize grows with the data, which saves round trips, as long as an epoch keeps many updates.
func batchSize(t Train, rows int64) int {
	if t.BatchSize != nil {
		return *t.BatchSize
	}
	const ampleUpdates = 1500
	return int(min(max(rows/ampleUpdates, 128), 1024))
}

// earlyStoppingRateShare is the share of the learning rate that a type of model takes when training may last as long as it needs.
func earlyStoppingRateShare(t Train, d model.Definition) float64 {
	if t.Epochs == 0 {
		return cmp.Or(d.StoppingRate, 1)
	}
	return 1
}

func objectiveOf(t Train, s sample) model.Objective {
	o := model.Objective{WeightScale: s.WeightScale}
	if t.Optimizer != "ftrl" {
		o.L1 = float32(t.L1)
	}
	if t.L2 != nil {
		o.L2 = new(float32(*t.L2))
	}
	return o
}

// scheduled returns the share of the learning rate to use. done is the finished share of all epochs, and inEpoch that of this one.
// setbacks counts the epochs that did not lower the held-out loss.
func scheduled(schedule string, done, inEpoch float64, setbacks int) float64 {
	switch schedule {
	case "cooldown":
		return min(5*(1-done), 1)
	case "linear":
		return 1 - done
	case "cosine":
		return (1 + math.Cos(math.Pi*done)) / 2
	case "plateau":
		// Any epoch may be the one that is kept, so each ends with small steps.
		const calmShare = 0.3
		return max(math.Pow(0.7, float64(setbacks)), 1.0/64) * min((1-inEpoch)/calmShare, 1)
	}
	return 1
}
