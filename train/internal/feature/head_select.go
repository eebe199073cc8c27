package feature

import "slices"

// WithHeads returns a copy that has only some of its several heads, and does not need the others' columns.
// It is for reading data and labels: the network still has the scores of all.
func (e *Encoding) WithHeads(heads []Head) *Encoding {
	fewer := *e
	fewer.Columns, fewer.Labels = slices.Clone(e.Columns), nil
	for _, head := range e.Labels {
		fewer.Columns[head.Column].Role = RoleIgnored
	}
	scores := 0
	for _, head := range heads {
		fewer.Columns[head.Column].Role = RoleLabel
		head.FirstScore = scores
		scores += head.Outputs()
		fewer.Labels = append(fewer.Labels, head)
	}
	if len(heads) == 1 {
		fewer.Labels = nil
		fewer.setTarget(heads[0])
	}
	return &fewer
}
