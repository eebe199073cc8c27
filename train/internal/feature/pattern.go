package feature

import "sync"

// Pattern holds the Offsets, Values and Fields of rows that have one key of the value 1 in each field. Those are the same for any such
// rows, and would be two fifths of their bytes. It is safe for concurrent use.
type Pattern struct {
	// Fields is the number of fields.
	Fields int

	mu sync.Mutex
	// longest only grows, so what has been lent of it never changes.
	longest Rows
}

// Complete makes so many rows of r, which lacks only what p holds. Until it is reset, r must not be changed.
func (p *Pattern) Complete(r *Rows, count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := &p.longest
	if all.Offsets == nil {
		all.Reset()
	}
	for all.Len() < count {
		for field := range p.Fields {
			all.Values, all.Fields = append(all.Values, 1), append(all.Fields, uint16(field))
		}
		all.Offsets = append(all.Offsets, uint32(len(all.Fields)))
	}
	keys := count * p.Fields
	r.Offsets, r.Values, r.Fields = all.Offsets[:count+1:count+1], all.Values[:keys:keys], all.Fields[:keys:keys]
	r.uniform = true
}
