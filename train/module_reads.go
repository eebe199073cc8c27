package train

import (
	"slices"
	"sync/atomic"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/torch"
)

// fieldUse is what has been seen of a module's use of one field. Only running its code shows that.
type fieldUse struct {
	// offered says that a scored batch has had a key of the field, and read that the module has looked one up.
	offered, read atomic.Bool
}

// watchingReads returns the reader for scoring some rows, which notes the fields that the module looks up.
// The caller calls done once the rows are scored.
func (p *Predictor) watchingReads(rows *feature.Rows) (read torch.Reader, done func()) {
	uses := p.module.uses
	// One key stands for each field, except that a module may read only a part of a list.
	probes, probed := map[uint64][]uint16{}, make([]bool, len(uses))
	for i, field := range rows.Fields {
		kind := p.description.Encoding.Fields[field].Kind
		isCovered := probed[field] && kind == feature.Categorical
		if isCovered || uses[field].read.Load() || kind != feature.Categorical && kind != feature.List && kind != feature.Map {
			continue
		}
		probed[field] = true
		if key := rows.Keys[i]; !slices.Contains(probes[key], field) {
			probes[key] = append(probes[key], field)
		}
	}
	if len(probes) == 0 {
		return p.savedRows, func() {}
	}
	read = func(r torch.TableRows) error {
		for _, key := range r.Keys {
			for _, field := range probes[key] {
				uses[field].read.Store(true)
			}
		}
		return p.savedRows(r)
	}
	done = func() {
		for field := range uses {
			if probed[field] {
				uses[field].offered.Store(true)
			}
		}
	}
	return read, done
}

// unreadFields says which fields of ids the module has been given and has never looked up. It is nil if there are none.
// Their keys have no rows, however common they were in training.
func (p *Predictor) unreadFields() (unread []bool) {
	if p.view != nil {
		return p.view.whole.unreadFields()
	}
	if p.module == nil {
		return nil
	}
	for field := range p.module.uses {
		if use := &p.module.uses[field]; use.offered.Load() && !use.read.Load() {
			if unread == nil {
				unread = make([]bool, len(p.module.uses))
			}
			unread[field] = true
		}
	}
	return unread
}
