package feature

import (
	"cmp"
	"encoding/binary"
	"strconv"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/train/internal/source"
)

// hash is the feature hash of docs/model-format.md. Saved models depend on it, so it never changes.
func hash(seed uint64, text []byte) uint64 {
	h := seed + uint64(len(text))*compute.HashStep
	for ; len(text) > 8; text = text[8:] {
		h = compute.HashKey(h ^ binary.LittleEndian.Uint64(text))
	}
	return compute.HashKey(h ^ source.Word(text))
}

// seed starts the hash of each of the field's values.
func (f *Field) seed() uint64 { return hash(0, []byte(cmp.Or(f.Space, f.Name))) }

// missingKey is the key of a cell with no value. It is the field's own even in a shared space, as an empty history is no unknown item.
func (f *Field) missingKey() uint64 { return hash(hash(0, []byte(f.Name)), nil) }

// isWhole reports whether text is digits, with or without a minus sign.
func isWhole(text []byte) bool {
	if len(text) > 1 && text[0] == '-' {
		text = text[1:]
	}
	return source.AllDigits(text)
}

// appendNumber writes the shortest decimal that gives x back.
func appendNumber(dst []byte, x float64) []byte { return strconv.AppendFloat(dst, x, 'f', -1, 64) }
