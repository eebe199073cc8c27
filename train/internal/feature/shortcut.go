package feature

import (
	"encoding/binary"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/train/internal/source"
)

// The functions here encode records of text. They give exactly what [Encoder.encodeCell] would, at less cost.

const (
	memoBits = 9
	// After memoAfter rows an encoder is worth the memory of memos, and its first memoFields fields each get one.
	memoAfter, memoFields = 256, 128
)

// shortcut is all that it takes to encode most cells of a field.
type shortcut struct {
	// cell is -1 for a list.
	cell, width int
	// hashed has a bit for each length, up to eight, at which a cell is hashed as it stands unless it has some of the folded bits.
	hashed       uint32
	seed, folded uint64
	// memo remembers short cells. Most repeat, and parsing, bucket and logarithm cost several times a look-up.
	memo *[1 << memoBits]encoded
}

// encoded is a cell and the key and dense feature that it was encoded as.
type encoded struct {
	// cell holds up to seven bytes and, in the eighth, one more than their number.
	cell, key uint64
	dense     float32
}

func (f *boundField) shortcut() shortcut {
	s := shortcut{cell: f.cell, width: f.width, seed: f.seed, folded: f.folded}
	if f.list {
		s.cell = -1
	}
	if f.plain {
		const upToEight, special = 1<<9 - 1, 1<<(longestSpecial+1) - 2
		s.hashed = upToEight &^ special
	}
	return s
}

func (e *Encoder) addMemos() {
	for i := range min(len(e.shortcuts), memoFields) {
		e.shortcuts[i].memo = new([1 << memoBits]encoded)
	}
}

// slot returns where the memo would have a cell of up to seven bytes, and how it would name it.
func (s *shortcut) slot(word uint64, length int) (slot *encoded, cell uint64) {
	cell = word | uint64(length+1)<<56
	return &s.memo[cell*compute.HashStep>>(64-memoBits)], cell
}

// hashes reports whether a cell of up to eight bytes is hashed as it stands.
func (s *shortcut) hashes(word uint64, length int) bool {
	return s.hashed>>(length&31)&1 != 0 && capitals(word)&s.folded == 0
}

// hash is [hash] for a cell of up to eight bytes.
func (s *shortcut) hash(word uint64, length int) uint64 {
	return compute.HashKey((s.seed + uint64(length)*compute.HashStep) ^ word)
}

// appendSingles adds the keys and dense features of the fields from number from up to the next list.
func (e *Encoder) appendSingles(rows *Rows, r *source.Record, from int) (count int, cause string) {
	shortcuts, first := e.shortcuts[from:], len(rows.Keys)
	rows.Keys = slices.Grow(rows.Keys, len(shortcuts))
	keys := rows.Keys[first : first+len(shortcuts)]
	dense, filled := rows.Dense[:cap(rows.Dense)], len(rows.Dense)
	for ; count < len(shortcuts); count++ {
		s := &shortcuts[count]
		// A call is wasted on a column of long cells, and on one that the record's text does not have.
		if uint(s.cell) < uint(len(r.Cells)) && r.Cells[s.cell].End-r.Cells[s.cell].Start <= 8 {
			taken, width := takeShortcuts(shortcuts[count:], r, keys[count:], dense[filled:])
			count, filled = count+taken, filled+width
			if count == len(shortcuts) {
				break
			}
		}
		f := &e.fields[from+count]
		if f.list {
			break
		}
		cell := f.cellOf(r)
		if f.plain && len(cell) > 8 {
			keys[count] = e.longKey(f, cell)
			continue
		}
		var v source.Verdict
		keys[count], dense[filled], v = e.encodeAndRemember(f, &shortcuts[count], cell)
		if v != source.Valid {
			return 0, e.explain(f, cell, v)
		}
		filled += f.width
	}
	rows.Keys, rows.Dense = rows.Keys[:first+count], dense[:filled]
	return count, ""
}

// takeShortcuts encodes a record's cells up to the first that has no shortcut, and counts their keys and dense features.
// It is the hottest loop of reading, and calls nothing, so that its variables stay in registers.
func takeShortcuts(shortcuts []shortcut, r *source.Record, keys []uint64, dense []float32) (count, filled int) {
	text, cells := r.Text[:cap(r.Text)], r.Cells
	keys = keys[:len(shortcuts)]
	for i := range shortcuts {
		s := &shortcuts[i]
		if uint(s.cell) >= uint(len(cells)) {
			return i, filled
		}
		start, length := int(cells[s.cell].Start), int(cells[s.cell].End-cells[s.cell].Start)
		if length > 8 || start+8 > len(text) {
			return i, filled
		}
		word := binary.LittleEndian.Uint64(text[start:start+8:start+8]) & source.FirstBytes(length)
		if s.hashes(word, length) {
			keys[i] = s.hash(word, length)
			continue
		}
		if length == 8 || s.memo == nil {
			return i, filled
		}
		slot, cell := s.slot(word, length)
		if slot.cell != cell {
			return i, filled
		}
		keys[i], dense[filled] = slot.key, slot.dense
		filled += s.width
	}
	return len(shortcuts), filled
}

// encodeAndRemember encodes any cell, and keeps a short one in the field's memo.
func (e *Encoder) encodeAndRemember(f *boundField, s *shortcut, text []byte) (key uint64, dense float32, v source.Verdict) {
	if len(text) > 8 {
		return e.encodeCell(f, text)
	}
	word := source.Word(text)
	if s.hashes(word, len(text)) {
		return s.hash(word, len(text)), 0, source.Valid
	}
	if len(text) == 8 || s.memo == nil {
		return e.encodeCell(f, text)
	}
	slot, cell := s.slot(word, len(text))
	if slot.cell == cell {
		return slot.key, slot.dense, source.Valid
	}
	key, dense, v = e.encodeCell(f, text)
	if v == source.Valid {
		*slot = encoded{cell, key, dense}
	}
	return key, dense, v
}
