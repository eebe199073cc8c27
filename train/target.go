package train

import (
	"slices"
	"strings"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// checkTarget refuses options that ask a saved model to predict something else than it does.
func checkTarget(model string, enc *feature.Encoding, options DataOptions) error {
	if enc.Task == feature.MultiLabel || len(options.Labels) > 0 {
		if err := enc.CheckHeads(feature.Roles(options)); err != nil {
			return explain(err)
		}
		// These two have now been checked for each head.
		options.Task, options.Positive = "", ""
	}
	switch {
	case options.Task != "" && options.Task != string(enc.Task):
		return setting.Invalid("data.task: %s is for the task %s, not %s", model, enc.Task, options.Task)
	case !hasRole(enc, options.Label, feature.RoleLabel):
		return setting.Invalid("data.label: %s predicts %q, not %q", model, enc.Label(), options.Label)
	case !hasRole(enc, options.Weight, feature.RoleWeight):
		return setting.Invalid("data.weight: %s keeps its columns' roles, and %q is not its weight", model, options.Weight)
	case options.Positive != "" && enc.Task != feature.Binary:
		return setting.Invalid("data.positive: %s is for the task %s, which has no positive class", model, enc.Task)
	case options.Positive != "" && !enc.IsPositive(options.Positive):
		return setting.Invalid("data.positive: %s has the positive class %q, not %q", model, enc.Classes[1], options.Positive)
	}
	return nil
}

// hasRole reports whether a column that the job names may have that role in the encoding.
// A number is checked later, against the files, which may have their columns in another order.
func hasRole(enc *feature.Encoding, column string, role feature.Role) bool {
	byName := strings.Trim(column, "0123456789") != "" && !enc.Unnamed
	return column == "" || slices.ContainsFunc(enc.Columns, func(c feature.Column) bool {
		return c.Role == role && (!byName || source.FoldName(c.Name) == source.FoldName(column))
	})
}
