// Package pyjson turns the JSON that Python writes, which has NaN and Infinity, into standard JSON.
package pyjson

import "bytes"

// Infinity is a number past the range of a float64, which a reader turns back.
const Infinity = "1e999"

// MayDiffer reports whether [AppendStandard] could change a text.
func MayDiffer(text []byte) bool {
	return bytes.Contains(text, []byte("NaN")) || bytes.Contains(text, []byte("Infinity"))
}

// AppendStandard appends a line with JSON's spellings for the NaN and Infinity that Python writes.
func AppendStandard(dst, line []byte) []byte {
	inString := false
	for len(line) > 0 {
		length := 1
		switch {
		case inString && line[0] == '\\':
			length = min(2, len(line))
		case line[0] == '"':
			inString = !inString
		case inString:
		case bytes.HasPrefix(line, []byte("NaN")):
			dst, line = append(dst, "null"...), line[len("NaN"):]
			continue
		case bytes.HasPrefix(line, []byte("Infinity")):
			dst, line = append(dst, Infinity...), line[len("Infinity"):]
			continue
		}
		dst, line = append(dst, line[:length]...), line[length:]
	}
	return dst
}
