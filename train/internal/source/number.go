package source

import (
	"bytes"
	"math"
	"strconv"
	"unsafe"
)

// Mark is a file's decimal mark.
type Mark byte

// The marks. UnknownMark is for a file that showed no sign of either.
const (
	UnknownMark Mark = 0
	Point       Mark = '.'
	Comma       Mark = ','
)

// MarkNamed returns the mark that is called "point" or "comma", and otherwise UnknownMark.
func MarkNamed(name string) Mark { return map[string]Mark{"point": Point, "comma": Comma}[name] }

// Name is the inverse of [MarkNamed].
func (m Mark) Name() string { return map[Mark]string{Point: "point", Comma: "comma"}[m] }

// Verdict is whether a text is a number, or a date.
type Verdict uint8

// The verdicts. Ambiguous is a text such as 1,234 under UnknownMark.
const (
	Invalid Verdict = iota
	Valid
	Ambiguous
)

// exactDigits is how many decimal digits a float64 always holds.
const exactDigits = 15

var powersOfTen = [exactDigits + 1]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// ParseNumber reads a number as people write it, correctly rounded. It may be infinite, but is never NaN or -0.
func ParseNumber(text []byte, mark Mark) (float64, Verdict) {
	digits := text
	if len(digits) > 1 && digits[0] == '-' {
		digits = digits[1:]
	}
	if len(digits) == 0 || len(digits) > exactDigits {
		return parseUnusual(text, mark)
	}
	var whole int64
	point := -1
	for i, b := range digits {
		switch {
		case b-'0' <= 9:
			whole = whole*10 + int64(b-'0')
		case b == '.' && point < 0 && i > 0 && mark != Comma:
			point = i
		case (b|0x20)-'a' < 26 && b|0x20 != 'e' && b|0x20 != 'i': // no exponent and no infinity
			return 0, Invalid
		default:
			return parseUnusual(text, mark)
		}
	}
	if len(digits) < len(text) {
		whole = -whole
	}
	if point < 0 {
		return float64(whole), Valid
	}
	return float64(whole) / powersOfTen[len(digits)-1-point], Valid
}

// parseUnusual rewrites exponents, digit groups and other signs and marks for strconv.
func parseUnusual(text []byte, mark Mark) (float64, Verdict) {
	text, sign := cutSign(text)
	if EqualFold(text, "inf") || EqualFold(text, "infinity") {
		return math.Inf(int(sign)), Valid
	}
	end := 0
	for end < len(text) && (text[end]-'0' <= 9 || text[end] == '.' || text[end] == ',' || text[end] == ' ') {
		end++
	}
	mantissa, exponent := text[:end], text[end:]
	if len(exponent) > 0 && !isExponent(exponent) {
		return 0, Invalid
	}
	whole, fraction, verdict := cutFraction(mantissa, mark, len(exponent) > 0)
	if verdict != Valid {
		return 0, verdict
	}
	plain, ok := appendUngrouped(make([]byte, 0, 64), whole, mark)
	if !ok || len(whole)+len(fraction) == 0 || !AllDigits(fraction) {
		return 0, Invalid
	}
	plain = append(append(append(plain, '.'), fraction...), exponent...)
	x, err := strconv.ParseFloat(unsafe.String(&plain[0], len(plain)), 64) // a copy would be an allocation per cell
	if err != nil {
		return 0, Invalid
	}
	if x == 0 {
		return 0, Valid
	}
	return sign * x, Valid
}

func cutSign(text []byte) (rest []byte, sign float64) {
	last := len(text) - 1
	switch {
	case last < 1:
		return text, 1
	case text[0] == '+':
		return text[1:], 1
	case text[0] == '-':
		return text[1:], -1
	case text[last] == '-':
		return text[:last], -1
	case text[0] == '(' && text[last] == ')':
		return text[1:last], -1
	}
	if rest, ok := bytes.CutPrefix(text, []byte("−")); ok {
		return rest, -1
	}
	return text, 1
}

func isExponent(text []byte) bool {
	if len(text) < 2 || text[0]|0x20 != 'e' {
		return false
	}
	if text = text[1:]; text[0] == '+' || text[0] == '-' {
		text = text[1:]
	}
	return len(text) >= 1 && len(text) <= 3 && AllDigits(text)
}

// cutFraction splits digits at their decimal mark. The file's mark decides only where the text cannot.
func cutFraction(text []byte, mark Mark, hasExponent bool) (whole, fraction []byte, v Verdict) {
	at := bytes.LastIndexAny(text, ".,")
	if at < 0 || bytes.IndexByte(text, text[at]) < at {
		return text, nil, Valid
	}
	found := Mark(text[at])
	whole, fraction = text[:at], text[at+1:]
	couldGroup := !hasExponent && len(fraction) == 3 && at >= 1 && at <= 3 && whole[0] != '0' && AllDigits(text[:at]) && AllDigits(fraction)
	switch {
	case couldGroup && mark == UnknownMark && found == Comma:
		return nil, nil, Ambiguous
	case couldGroup && mark != UnknownMark && found != mark:
		return text, nil, Valid
	case found == Comma && mark == Point, bytes.IndexByte(whole, byte(mark)) >= 0:
		return nil, nil, Invalid
	}
	return whole, fraction, Valid
}

// appendUngrouped appends the digits of a whole number that may be written in groups of three.
func appendUngrouped(dst, text []byte, mark Mark) ([]byte, bool) {
	first := bytes.IndexAny(text, "., ")
	if first < 0 {
		return append(dst, text...), true
	}
	separator := text[first]
	if first == 0 || first > 3 || (len(text)-first)%4 != 0 || separator != ' ' && (separator == ',') == (mark == Comma) {
		return dst, false
	}
	dst = append(dst, text[:first]...)
	for text = text[first:]; len(text) > 0; text = text[4:] {
		if text[0] != separator || !AllDigits(text[1:4]) {
			return dst, false
		}
		dst = append(dst, text[1:4]...)
	}
	return dst, true
}

// AllDigits reports whether text holds nothing but the digits 0 to 9.
func AllDigits(text []byte) bool {
	for _, b := range text {
		if b-'0' > 9 {
			return false
		}
	}
	return true
}
