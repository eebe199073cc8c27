package source

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

// Words of eight equal bytes.
const (
	ones  = 0x0101010101010101
	highs = 0x80 * ones
	lows  = 0x7f * ones
)

// stride is the bytes whose delimiters fit one mask. Walking a mask costs one mispredicted branch.
const stride = 64

const (
	// vectorLine is the longest line that is split with vectors, which take room for a cell at each byte. It cannot have too many cells.
	vectorLine = MaxColumns
	// spareCells allows for the last cell, and for what [markDelimiters] stores past it.
	spareCells = 9
)

// splitPlain splits a line that has no quotes and only ASCII into an empty record, and reports whether it is one.
func splitPlain(r *Record, line []byte, delimiter byte) bool {
	if suitsVectors(line) {
		return splitByVectors(r, line, delimiter, allCells) > 0
	}
	return splitByWords(r, line, delimiter, allCells)
}

// suitsVectors reports whether [splitByVectors] can take a line. Its buffer must go on to the end of its last stride.
func suitsVectors(line []byte) bool {
	return hasVectors && len(line) <= vectorLine && cap(line)-len(line) >= stride
}

// splitByVectors counts the cells of a line, and gives the record enough of them. It returns 0 unless the line suits [splitPlain].
func splitByVectors(r *Record, line []byte, delimiter byte, enough int) (count int) {
	line = withoutReturn(line)
	cells := slices.Grow(r.Cells[:0], len(line)+spareCells)[:len(line)+spareCells]
	delimiters, spaces := markDelimiters(&cells[0], line, min(enough, len(cells)), delimiter)
	count = delimiters + 1
	r.Text, r.Cells = line, cells[:min(count, enough)]
	if count == 0 {
		return 0
	}
	cells[0].Start, cells[delimiters].End = 0, uint32(len(line))
	if spaces {
		r.trimCells()
	}
	return count
}

func withoutReturn(line []byte) []byte {
	if last := len(line) - 1; last >= 0 && line[last] == '\r' {
		return line[:last]
	}
	return line
}

func (r *Record) trimCells() {
	text, cells := r.Text, r.Cells
	for i, c := range cells {
		cells[i] = trim(text, int(c.Start), int(c.End))
	}
}

// splitByWords is [splitPlain] for any line and processor. Once it has enough cells, it may leave the rest of the line as one.
func splitByWords(r *Record, line []byte, delimiter byte, enough int) bool {
	if bytes.IndexByte(line, '"') >= 0 {
		return false
	}
	line = withoutReturn(line)
	var (
		start uint32
		found classes
	)
	cells := r.Cells
	for at := 0; at < len(line) && len(cells) < enough; at += stride {
		mask := found.scan(line[at:], delimiter)
		n, count := len(cells), bits.OnesCount64(mask)
		cells = slices.Grow(cells, count)[:n+count]
		for i := n; i < len(cells); i++ {
			end := uint32(at + bits.TrailingZeros64(mask))
			cells[i], start, mask = Span{start, end}, end+1, mask&(mask-1)
		}
		if len(cells) > 2*MaxColumns {
			return false
		}
	}
	r.Text, r.Cells = line, append(cells, Span{start, uint32(len(line))})
	if found.spaces&highs != 0 {
		r.trimCells()
	}
	return found.all&highs == 0
}

// classes has a high bit in all once a byte was not ASCII, and in spaces once a cell held a space or a control character.
type classes struct{ all, spaces uint64 }

// scan returns a bit for each delimiter among the first stride bytes of text.
func (c *classes) scan(text []byte, delimiter byte) (mask uint64) {
	pattern := ones * uint64(delimiter)
	all, spaces := c.all, c.spaces
	var shift uint
	for ; shift < stride && len(text) >= 8; text, shift = text[8:], shift+8 {
		word := binary.LittleEndian.Uint64(text)
		hits := zeroBytes(word ^ pattern)
		all, spaces = all|word, spaces|^(word+(0x7f-' ')*ones|hits)
		mask |= gather(hits) << (shift & (stride - 1))
	}
	if shift < stride && len(text) > 0 {
		word, inside := Word(text), uint64(1)<<(8*uint(len(text)))-1
		hits := zeroBytes(word^pattern) & inside
		all, spaces = all|word, spaces|^(word+(0x7f-' ')*ones|hits)&inside
		mask |= gather(hits) << shift
	}
	c.all, c.spaces = all, spaces
	return mask
}

// zeroBytes sets the high bit of each byte that is zero.
func zeroBytes(x uint64) uint64 { return ^(x&lows + lows | x) & highs }

// gather packs the high bits of a word's bytes into one byte.
func gather(hits uint64) uint64 { return hits * 0x0002040810204081 >> 56 }

// Word returns up to eight bytes as a little-endian number.
func Word(text []byte) uint64 {
	if cap(text) >= 8 { // one load, where the buffer goes on
		return binary.LittleEndian.Uint64(text[:8]) & (1<<(8*uint(len(text))) - 1)
	}
	var word [8]byte
	copy(word[:], text)
	return binary.LittleEndian.Uint64(word[:])
}

// FewDigits is [AllDigits] for up to eight bytes, and false for more. It has no branch that data could mispredict.
func FewDigits(text []byte) bool { return len(text) <= 8 && startsWithDigits(Word(text), len(text)) }

// startsWithDigits reports whether a word's first bytes, of which there are up to eight, are digits.
func startsWithDigits(word uint64, count int) bool {
	x := (word ^ '0'*ones) & FirstBytes(count)
	return (x+(0x7f-9)*ones|x)&highs == 0
}

var firstBytes = [16]uint64{0, 1<<8 - 1, 1<<16 - 1, 1<<24 - 1, 1<<32 - 1, 1<<40 - 1, 1<<48 - 1, 1<<56 - 1, 1<<64 - 1}

// FirstBytes returns the mask of up to eight bytes of a little-endian word.
func FirstBytes(count int) uint64 { return firstBytes[count&15] }

// LeadingFewDigits counts the first of some cells that are sure to be [FewDigits]. It stops at a negative cell, and may stop at any.
func (r *Record) LeadingFewDigits(cells []int) int {
	text, spans := r.Text[:cap(r.Text)], r.Cells
	for i, cell := range cells {
		if uint(cell) >= uint(len(spans)) {
			return i
		}
		start, length := int(spans[cell].Start), int(spans[cell].End-spans[cell].Start)
		if length > 8 || start+8 > len(text) || !startsWithDigits(binary.LittleEndian.Uint64(text[start:start+8]), length) {
			return i
		}
	}
	return len(cells)
}
