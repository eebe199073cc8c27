package dataset

import "github.com/muster/muster/train/internal/feature"

// CheckGroup refuses an encoding's group unless every file of the data has it. A description may be nil.
func (d *Description) CheckGroup(enc *feature.Encoding) error {
	if d == nil || enc.Group == "" {
		return nil
	}
	checked := make([]bool, len(d.Layouts))
	for i, file := range d.Files {
		if checked[file.Layout] {
			continue
		}
		checked[file.Layout] = true
		if _, err := feature.NewEncoder(enc, d.source(i), true); err != nil {
			return err
		}
	}
	return nil
}

// keepingGroup returns options under which the group's column can be read, even if it is a folder's name that the encoding lacks.
func (o Options) keepingGroup() Options {
	if o.Group == "" {
		return o
	}
	return o.keeping([]string{o.Group})
}
