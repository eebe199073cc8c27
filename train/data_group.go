package train

import "github.com/muster/muster/train/internal/feature"

// groupedEncoding returns the encoding that workers read with. The group is no part of the stored one, so it changes neither the
// training nor the model.
func (s dataState) groupedEncoding() *feature.Encoding {
	return s.Encoding.WithGroup(s.Encoding.ColumnName(s.Options.Group))
}

// checkGroup refuses a group that some of the data lacks, before any training.
func (s dataState) checkGroup() error {
	for _, files := range []dataFiles{s.Train, s.Validation, s.Test} {
		if err := files.Found.CheckGroup(s.groupedEncoding()); err != nil {
			return explain(err)
		}
	}
	return nil
}
