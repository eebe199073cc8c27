package source

import "golang.org/x/sys/cpu"

var hasVectors = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT

// markDelimiters ends a cell at each delimiter of a line, and starts the next one after it. It returns their count, or -1 if the line has
// a quotation mark or is not ASCII. spaces says that some cell holds a space or a control character.
//
// Once enough cells have their ends, it may only count the rest.
// It reads the line in whole strides, and may write to as many cells as the line has bytes, and to spareCells more.
//
//go:noescape
func markDelimiters(cells *Span, line []byte, enough int, delimiter byte) (count int, spaces bool)
