package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
)

const (
	// A file's first magicBytes show its format and encoding, and its first headBytes show its dialect.
	magicBytes, headBytes = 4 << 10, 256 << 10
	// headLines is how many lines the head is stretched to hold when lines are long.
	headLines = maxTitles + 8
)

var (
	// ErrEmpty is the cause when a file holds nothing at all.
	ErrEmpty = errors.New("the file is empty")
	// ErrLabelsOnly is the cause when a file holds IDX labels, which are read with their images.
	ErrLabelsOnly = errors.New("the file holds IDX labels; name the image file instead")
)

// Detect works out the layout of a file from its content and name, as far as it is not stated.
func Detect(ctx context.Context, path string, stated Dialect) (File, error) {
	mark := cmp.Or(stated.Decimal, stated.OtherMark, Point)
	file := File{Path: path, Layout: &Layout{Format: stated.Format, Decimal: mark, Dates: stated.Dates, DottedDates: stated.Dates}}
	return file, InFile(path, detect(ctx, &file, stated))
}

func detect(ctx context.Context, file *File, stated Dialect) (err error) {
	layout := file.Layout
	var head []byte
	layout.Compression, head, err = findCompression(ctx, file.Path)
	if layout.Compression != "" {
		head, err = readHead(ctx, File{Path: file.Path, Layout: &Layout{Compression: layout.Compression}}, magicBytes)
	}
	if err != nil {
		return err
	}
	if len(head) == 0 {
		return ErrEmpty
	}
	if err := refuseBinary(head, *file); err != nil {
		return err
	}
	if layout.Format == "" {
		layout.Format = binaryFormat(head, file.Path)
	}
	switch layout.Format {
	case Parquet:
		return describeParquet(ctx, file, stated.Untyped)
	case TFRecord:
		return describeExamples(ctx, file, stated.Untyped)
	case IDX:
		return describeIDX(ctx, file, head, stated.Labels)
	}
	return describeText(ctx, file, head, stated)
}

func readHead(ctx context.Context, file File, limit int) ([]byte, error) {
	in, err := Open(ctx, file)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	room := min(limit, headBytes)
	if held, ok := heldAt(ctx, file.Path); ok {
		room = min(room, len(held))
	}
	head := bytes.NewBuffer(make([]byte, 0, room+bytes.MinRead))
	_, err = head.ReadFrom(io.LimitReader(in, int64(limit)))
	return head.Bytes(), err
}

func isParquet(head []byte) bool { return holdsAt(head, 0, "PAR1\x15") }

func binaryFormat(head []byte, path string) Format {
	switch {
	case isTFRecord(head):
		return TFRecord
	case isParquet(head), extension(path) == ".parquet":
		return Parquet
	case len(head) >= 8 && head[0] == 0 && head[1] == 0 && head[2] >= idxBytes && head[2] <= 0x0e && head[3] > 0:
		return IDX
	}
	return ""
}

func describeText(ctx context.Context, file *File, head []byte, stated Dialect) (err error) {
	layout := file.Layout
	layout.Charset = charsetOf(head, stated.Charset)
	if stated.Undecoded && !strings.HasPrefix(layout.Charset, "utf-16") {
		layout.Charset, layout.Undecoded = "", true
	}
	if layout.Charset != "" {
		if err := refuseUTF8(ctx, *file); err != nil {
			return err
		}
		if head, err = readHead(ctx, *file, magicBytes); err != nil {
			return err
		}
	}
	if err := refuseNonText(head); err != nil && layout.Format == "" {
		return err
	}
	if isJSONArray(bytes.TrimPrefix(head, []byte(utf8Mark))) && layout.Format != Delimited {
		// It is often one line, which may be past the limit.
		return errJSONDocument
	}
	if head, err = readLines(ctx, *file); err != nil {
		return err
	}
	if bytes.HasPrefix(head, []byte(utf8Mark)) {
		head, layout.Start = head[len(utf8Mark):], int64(len(utf8Mark))
	}
	// An empty data frame of pandas has only the empty name of its index.
	if text := bytes.TrimSpace(head); len(text) == 0 || string(text) == `""` {
		return ErrEmpty
	}
	if layout.Format == "" {
		if layout.Format, err = textFormat(head, *file, stated); err != nil {
			return err
		}
	}
	if err := checkHead(head, layout); err != nil {
		return err
	}
	switch {
	case layout.Format == JSONL:
		return describeJSON(ctx, file, stated)
	case layout.Sparse():
		return describeSparse(layout, head, stated)
	}
	return sniffDelimited(layout, head, stated)
}

// textFormat returns the format of a text file's first lines, or refuses them.
func textFormat(head []byte, file File, stated Dialect) (Format, error) {
	layout := file.Layout
	if mostLines(head, layout.Newline, looksLikeJSONLine) {
		return JSONL, nil
	}
	if format := sparseFormat(head, layout.Newline, layout.Decimal); format != "" {
		return format, nil
	}
	err := refuseText(head, file)
	if errors.Is(err, errWabbit) && stated.Delimiter == '|' {
		return Delimited, nil
	}
	return Delimited, err
}

// readLines returns whole lines from the top of a text file, and notes its line end.
func readLines(ctx context.Context, file File) ([]byte, error) {
	// The last bytes leave room for a byte-order mark and a line end.
	const longestHead = MaxRecord + 8
	for _, limit := range []int{headBytes, 8 * headBytes, longestHead} {
		head, err := readHead(ctx, file, limit)
		if err != nil {
			return nil, err
		}
		// A carriage return within a cell is rarer than one line end in ten.
		file.Layout.Newline = '\n'
		if bytes.Count(head, []byte("\r")) > 10*bytes.Count(head, []byte("\n")) {
			file.Layout.Newline = '\r'
		}
		newline := file.Layout.Newline
		if first, _, _ := bytes.Cut(bytes.TrimPrefix(head, []byte(utf8Mark)), []byte{newline}); tooLong(first) {
			return nil, fmt.Errorf("at line 1: %w", errTooLong)
		}
		if len(head) < limit {
			return head, nil
		}
		head = head[:bytes.LastIndexByte(head, newline)+1]
		lines := 0
		for range filledLines(bytes.TrimPrefix(head, []byte(utf8Mark)), newline, ",;|") {
			lines++
			if lines >= headLines || limit == longestHead {
				return head, nil
			}
		}
	}
	return nil, fmt.Errorf("the file has only empty lines, or no whole row, within the limit of its first %d MiB", MaxRecord>>20)
}

// filledLines yields the lines that hold more than spaces and fillers.
func filledLines(text []byte, newline byte, fillers string) iter.Seq[[]byte] {
	blanks := " \t\r\n" + fillers
	return func(yield func([]byte) bool) {
		for {
			blank := len(text) - len(bytes.TrimLeft(text, blanks))
			if blank == len(text) {
				return
			}
			var line []byte
			line, text, _ = bytes.Cut(text[bytes.LastIndexByte(text[:blank], newline)+1:], []byte{newline})
			if !yield(line) {
				return
			}
		}
	}
}
