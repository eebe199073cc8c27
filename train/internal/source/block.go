package source

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// A file of text is read on several cores in this way. A [BlockCutter] cuts its bytes at line ends, and a [BlockParser] on each core
// parses a block as if a row began there. The file's own [Reader] keeps the last word: it steps over a block only if it stands just before
// it, and the block held nothing unusual. Otherwise it parses those bytes itself, so rows and errors are always what it would have found.

// blockBytes is the usual size of a block.
const blockBytes = 128 << 10

// errPastBlock says that a block ends within a row.
var errPastBlock = errors.New("the row goes on past the block")

// BlockCutter cuts the decoded bytes of a file of text into blocks.
type BlockCutter struct {
	in      io.Reader
	newline byte
	// atLeast is how many bytes are waited for, beyond a whole line.
	atLeast int
	// rest has been read and is in no block yet. err follows it.
	rest []byte
	err  error
}

// Divert takes the bytes of a file of text away from a reader that has read no row yet. From then on it reads them from blocks,
// which must give all that the cutter does and [Reader.SkipBlock] has not stepped over. If the bytes may be slow to come,
// prompt has a block end with the lines that are there.
func (r *Reader) Divert(blocks io.Reader, prompt bool) *BlockCutter {
	c := &BlockCutter{in: r.parser.in, newline: r.parser.file.Layout.Newline}
	if !prompt {
		c.atLeast = blockBytes
	}
	r.parser.in = blocks
	return c
}

// Next returns the next block in the memory of an earlier one, or the error that ends the bytes.
func (c *BlockCutter) Next(block []byte) ([]byte, error) {
	block = append(slices.Grow(block[:0], blockBytes), c.rest...)
	hasLine := bytes.IndexByte(block, c.newline) >= 0
	for c.err == nil && len(block) < blockBytes && (!hasLine || len(block) < c.atLeast) {
		var n int
		room := block[len(block):blockBytes]
		n, c.err = c.in.Read(room)
		// A parser, too, drops the bytes that come with an error.
		if c.err == nil || errors.Is(c.err, io.EOF) {
			block = block[:len(block)+n]
			hasLine = hasLine || bytes.IndexByte(room[:n], c.newline) >= 0
		}
	}
	if len(block) == 0 {
		return block, c.err
	}
	end := likelyRowEnd(block, c.newline)
	c.rest = append(c.rest[:0], block[end:]...)
	return block[:end], nil
}

// likelyRowEnd returns the end of the last line that leaves no quotation mark open. Failing that it is the end of the last line,
// or of all the text. It is a guess, on which only the speed depends.
func likelyRowEnd(text []byte, newline byte) int {
	last := bytes.LastIndexByte(text, newline) + 1
	if last == 0 {
		return len(text)
	}
	quotes := bytes.Count(text[:last], []byte{'"'})
	for end := last; end > 0; {
		if quotes%2 == 0 {
			return end
		}
		start := bytes.LastIndexByte(text[:end-1], newline) + 1
		quotes -= bytes.Count(text[start:end], []byte{'"'})
		end = start
	}
	return last
}

// BlockParser parses blocks of one file, each as if it began with a row. The offsets of its records count from the block's start.
type BlockParser struct {
	reader    *Reader
	file      File
	keepBlank bool
}

// NewBlockParser returns a parser of blocks. With keepBlank it reads as after [Reader.KeepBlankRows].
func NewBlockParser(file File, keepBlank bool) *BlockParser {
	b := &BlockParser{reader: newReader(file), file: file.withoutFolders(), keepBlank: keepBlank}
	b.reader.rows = parsedRows{Parser: &b.reader.parser}
	return b
}

// Begin turns to a block, which is not empty. The parser never changes it.
func (b *BlockParser) Begin(block []byte) {
	p := &b.reader.parser
	p.Reset(b.file, nil)
	p.buf, p.end, p.keepBlank = block, int64(len(block)), b.keepBlank
}

// Next reads a record. After any error but io.EOF, the block is one for the file's own reader.
func (b *BlockParser) Next(record *Record) error { return b.reader.Next(record) }

// Span returns how far a block that was parsed to its end takes the file's reader.
func (b *BlockParser) Span() Position { return b.reader.Position() }

// Drained reports whether r has parsed all the bytes that it has read, and so stands between two rows.
func (r *Reader) Drained() bool { return len(r.parser.rest()) == 0 }

// SkipBlock moves a drained reader past the next block, given its span. It reports false, and stays, if the block has the file's first
// row of totals, as only what follows shows whether that is a bad row.
func (r *Reader) SkipBlock(span Position) bool {
	p := &r.parser
	if span.SawTotal && !p.sawTotal {
		return false
	}
	p.base += span.Offset
	p.line += span.Line
	return true
}
