package feature

import (
	"bytes"
	"unicode"
	"unicode/utf8"

	"github.com/muster/muster/train/internal/source"
)

// unitOf returns the currency sign before a number, or the text after it.
func unitOf(cell []byte) []byte {
	const longest = 12
	rest := bytes.TrimLeft(cell, "-+(")
	if r, size := utf8.DecodeRune(rest); unicode.Is(unicode.Sc, r) {
		return rest[:size]
	}
	last := bytes.LastIndexAny(cell, "0123456789")
	if unit := source.Trim(cell[last+1:]); last >= 0 && len(unit) <= longest {
		return unit
	}
	return nil
}

func appendWithoutUnit(dst, cell []byte, unit string) []byte {
	before, after, _ := bytes.Cut(cell, []byte(unit))
	return append(append(dst, source.Trim(before)...), source.Trim(after)...)
}

// withUnit returns the profile of a column's numbers if nearly all have the same unit, and otherwise nil.
func (p *profile) withUnit() *profile {
	if 2*len(p.numbers) >= len(p.cells) {
		return nil
	}
	const looks = 64
	counts, unit, n := map[string]int{}, "", min(len(p.cells), looks)
	for i := range n {
		u := string(unitOf(p.cells[i*len(p.cells)/n].text))
		counts[u]++
		if 2*counts[u] > n {
			unit = u
		}
	}
	if unit == "" {
		return nil
	}
	cells := make([]sampledCell, len(p.cells))
	for i, c := range p.cells {
		c.text = appendWithoutUnit(nil, c.text, unit)
		cells[i] = c
	}
	amounts := newProfile(cells)
	amounts.unit = unit
	if 20*len(amounts.numbers) < 19*len(cells) {
		return nil
	}
	return amounts
}
