package feature

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/transform"

	"github.com/muster/muster/train/internal/source"
)

func (p *profile) categorical(note string) verdict {
	nearlyAllNumbers := len(p.numbers) > 0 && 100*(len(p.cells)-len(p.numbers)) <= len(p.numbers)
	f := Field{Kind: Categorical, Numbers: nearlyAllNumbers && !p.tellsFractionsApart()}
	seen := make(map[uint64]bool, len(p.different))
	var scratch []byte
	for _, c := range p.different {
		text := c.text
		if f.Numbers {
			text, _ = plainNumber(&scratch, text, c.layout.Decimal)
		}
		seen[hash(0, plainBoolean(text))] = true
	}
	f.Distinct = len(seen)
	return verdict{fields: []Field{f}, note: note}
}

// tellsFractionsApart reports whether one file writes a fraction in two ways, as with the versions 1.1 and 1.10.
func (p *profile) tellsFractionsApart() bool {
	type fraction struct {
		file int32
		x    float64
	}
	if p.fractions == 0 {
		return false
	}
	values := map[fraction]int32{}
	for _, c := range p.different {
		x, v := c.number()
		if v != source.Valid || x == math.Trunc(x) {
			continue
		}
		if value, seen := values[fraction{c.file, x}]; seen && value != c.value {
			return true
		}
		values[fraction{c.file, x}] = c.value
	}
	return false
}

// plainNumber rewrites a category that is a number, unless it is only digits. Words are valid as they stand.
func plainNumber(scratch *[]byte, text []byte, mark source.Mark) ([]byte, source.Verdict) {
	if isWhole(text) {
		return text, source.Valid
	}
	x, v := source.ParseNumber(text, mark)
	if v == source.Ambiguous {
		return text, v
	}
	if v == source.Valid && math.Abs(x) < exactWhole {
		*scratch = appendNumber((*scratch)[:0], x)
		text = *scratch
	}
	return text, source.Valid
}

var trueText, falseText = []byte("true"), []byte("false")

// plainBoolean undoes the letter case that each program gives to true and false.
func plainBoolean(text []byte) []byte {
	switch {
	case source.EqualFold(text, "true"):
		return trueText
	case source.EqualFold(text, "false"):
		return falseText
	}
	return text
}

// Spelling says which spellings of a value are one key. An encoding of version 1 has none of these rules.
type Spelling struct {
	// Booleans says that the column holds one pair such as yes and no, for which any other pair may stand.
	Booleans bool `json:"booleans,omitempty"`
	// UUIDs says that a UUID is its 32 digits, whatever is written between and around them.
	UUIDs bool `json:"uuids,omitempty"`
	// Unpadded says that 007, +7 and 7.0 are 7.
	Unpadded bool `json:"unpadded,omitempty"`
	// Caseless says that letter case does not count.
	Caseless bool `json:"caseless,omitempty"`
	// Words are those such as NA that usually mean "no value", but that a typed training file told from null.
	Words []string `json:"words,omitempty"`
}

// spell returns the text that is hashed for a category. It may lie in scratch.
func (f *Field) spell(scratch *[]byte, text []byte, mark source.Mark) ([]byte, source.Verdict) {
	if f.Booleans {
		if yes, known := parseBoolean(text); known && yes {
			return trueText, source.Valid
		} else if known {
			return falseText, source.Valid
		}
	}
	if f.UUIDs {
		if digits, ok := plainUUID(scratch, text); ok {
			return digits, source.Valid
		}
	}
	v := source.Valid
	if f.Numbers {
		text, v = plainNumber(scratch, text, mark)
	}
	if f.Unpadded {
		text = unpad(scratch, text)
	}
	if f.Caseless {
		return foldCase(scratch, text), v
	}
	return plainBoolean(text), v
}

// parseBoolean reads the ways in which programs write true and false.
func parseBoolean(text []byte) (yes, known bool) {
	if len(text) > longestSpecial {
		return false, false
	}
	for i, word := range [...]string{"0", "1", "false", "true", "f", "t", "no", "yes", "n", "y", "0.0", "1.0"} {
		if source.EqualFold(text, word) {
			return i%2 == 1, true
		}
	}
	return false, false
}

// plainUUID returns a UUID's digits in lower case, which is also how a binary UUID reads.
func plainUUID(scratch *[]byte, text []byte) (digits []byte, ok bool) {
	const urn, length = "urn:uuid:", 32
	if len(text) > len(urn) && source.EqualFold(text[:len(urn)], urn) {
		text = text[len(urn):]
	}
	digits = (*scratch)[:0]
	for _, b := range text {
		switch {
		case b-'0' <= 9, (b|0x20)-'a' < 6:
			digits = append(digits, b|0x20)
		case b != '-' && b != '{' && b != '}':
			return nil, false
		}
	}
	*scratch = digits
	return digits, len(digits) == length
}

// cutWhole splits a whole number such as -007.0 into its sign and its digits.
func cutWhole(text []byte) (negative bool, digits []byte, ok bool) {
	if len(text) > 1 && (text[0] == '-' || text[0] == '+') {
		negative, text = text[0] == '-', text[1:]
	}
	end := 0
	for end < len(text) && text[end]-'0' <= 9 {
		end++
	}
	rest := text[end:]
	return negative, text[:end], end > 0 && (len(rest) == 0 || string(rest) == "." || string(rest) == ".0")
}

// unpad writes a whole number of any length in the shortest way, and leaves other text as it is.
func unpad(scratch *[]byte, text []byte) []byte {
	negative, digits, ok := cutWhole(text)
	if !ok {
		return text
	}
	for len(digits) > 1 && digits[0] == '0' {
		digits = digits[1:]
	}
	if !negative || digits[0] == '0' {
		return digits
	}
	*scratch = append(append((*scratch)[:0], '-'), digits...)
	return *scratch
}

// caseFolder has no state, so goroutines may share it.
var caseFolder = cases.Fold()

// foldCase applies Unicode's case folding, which is lower case for ASCII.
func foldCase(scratch *[]byte, text []byte) []byte {
	if !hasCapitals(text) {
		return text
	}
	folded := (*scratch)[:0]
	for _, b := range text {
		if b >= utf8.RuneSelf {
			// Folding cannot fail, as it copies bytes that are not UTF-8.
			folded, _, _ = transform.Append(caseFolder, folded[:0], text)
			break
		}
		if b-'A' < 26 {
			b += 'a' - 'A'
		}
		folded = append(folded, b)
	}
	*scratch = folded
	return folded
}

// topBits has the top bit of each byte of a word.
const topBits = 0x8080808080808080

// capitals sets the top bit of each byte that is a capital letter or is not ASCII. After one that is not ASCII, it may set others.
func capitals(word uint64) uint64 {
	const ones = 0x0101010101010101
	return (word+(0x80-'A')*ones)&^(word+(0x7f-'Z')*ones) | word
}

// hasCapitals reports whether text has a capital letter or is not all ASCII.
func hasCapitals(text []byte) bool {
	var found uint64
	for ; len(text) > 8; text = text[8:] {
		found |= capitals(binary.LittleEndian.Uint64(text))
	}
	return (found|capitals(source.Word(text)))&topBits != 0
}

// foldedBits returns the bits of [capitals] that keep a cell from being hashed as it stands.
func (f *Field) foldedBits() uint64 {
	if f.Caseless {
		return topBits
	}
	return 0
}

// hashesAsWritten reports whether a cell that is empty or longer than longestSpecial is hashed as it stands,
// provided that it has at most 8 bytes and none of the [Field.foldedBits].
func (f *Field) hashesAsWritten(enc *Encoding) bool {
	return f.Kind == Categorical && !f.Numbers && !f.Unpadded && f.Space == "" && len(enc.Missing) == 0
}

// longKey returns the key of a cell of more than 8 bytes in a field that [Field.hashesAsWritten].
func (e *Encoder) longKey(f *boundField, cell []byte) uint64 {
	if f.UUIDs || f.Caseless {
		return e.itemKey(f, cell)
	}
	return hash(f.seed, cell)
}

// holdsNothing reports whether a cell is missing. The words that a user states are missing in every field.
func (f *Field) holdsNothing(cell []byte, stated []string) bool {
	if !source.IsMissing(cell, stated) {
		return false
	}
	for _, word := range f.Words {
		if string(cell) == word || f.Caseless && strings.EqualFold(string(cell), word) {
			return slices.Contains(stated, string(cell))
		}
	}
	return true
}

func (e *Encoder) isMissing(f *boundField, cell []byte) bool {
	return f.holdsNothing(cell, e.enc.Missing)
}

// categoryKey returns the key of a category that is not missing.
func (e *Encoder) categoryKey(f *boundField, cell []byte) (uint64, source.Verdict) {
	text, v := f.spell(&e.scratch, cell, e.layout.Decimal)
	return hash(f.seed, text), v
}

// itemKey returns the key of a list's item.
func (e *Encoder) itemKey(f *boundField, item []byte) uint64 {
	key, _ := e.categoryKey(f, item)
	return key
}

// parseNumber reads a numeric field's cell, which has lost its unit.
func (f *Field) parseNumber(cell []byte, mark source.Mark) (float64, source.Verdict) {
	x, v := source.ParseNumber(cell, mark)
	if v == source.Valid || !f.Booleans {
		return x, v
	}
	if yes, known := parseBoolean(cell); known && yes {
		return 1, source.Valid
	} else if known {
		return 0, source.Valid
	}
	return x, v
}

// otherUnit explains a cell that would be a number but for a unit that the field does not have. Otherwise it returns "".
func (f *Field) otherUnit(column string, cell []byte) string {
	unit := string(unitOf(cell))
	if f.Kind != Numeric || unit == "" || unit == f.Unit {
		return ""
	}
	// Where the field has no unit, a letter after a number is as likely a slip, as in 4O.
	if f.Unit == "" && !strings.ContainsFunc(unit, func(r rune) bool { return r == '%' || unicode.Is(unicode.Sc, r) }) {
		return ""
	}
	if _, v := source.ParseNumber(appendWithoutUnit(nil, cell, unit), source.UnknownMark); v == source.Invalid {
		return ""
	}
	trained := "no unit"
	if f.Unit != "" {
		trained = "the unit " + source.Quote(f.Unit)
	}
	return fmt.Sprintf("column %s holds %s, which is not a number like the others: it has the unit %s, and the training data has %s",
		source.Show(column), source.Quote(cell), source.Quote(unit), trained)
}
