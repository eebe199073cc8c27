package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/muster/muster/internal/storage"
)

const (
	// A file's first magicBytes show its format and encoding, and its first headBytes show its dialect.
	magicBytes, headBytes = 4 << 10, 256 << 10
	// headLines is how many lines the head is stretched to hold when lines are long.
	headLines = maxTitles + 8
	utf8Mark  = "\xef\xbb\xbf"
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
	if layout.Compression, err = findCompression(ctx, file.Path); err != nil {
		return err
	}
	head, err := readHead(ctx, File{Path: file.Path, Layout: &Layout{Compression: layout.Compression}}, magicBytes)
	if err != nil {
		return err
	}
	if len(head) == 0 {
		return ErrEmpty
	}
	if layout.Format == "" {
		layout.Format = binaryFormat(head, file.Path)
	}
	switch layout.Format {
	case Parquet:
		return describeParquet(ctx, file)
	case TFRecord:
		return describeExamples(ctx, file)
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
	head := bytes.NewBuffer(make([]byte, 0, min(limit, headBytes)+bytes.MinRead))
	_, err = head.ReadFrom(io.LimitReader(in, int64(limit)))
	return head.Bytes(), err
}

func binaryFormat(head []byte, path string) Format {
	switch {
	case isTFRecord(head):
		return TFRecord
	case bytes.HasPrefix(head, []byte("PAR1\x15")), strings.EqualFold(filepath.Ext(storage.Base(path)), ".parquet"):
		return Parquet
	case len(head) >= 8 && head[0] == 0 && head[1] == 0 && head[2] >= idxBytes && head[2] <= 0x0e && head[3] > 0:
		return IDX
	}
	return ""
}

func describeText(ctx context.Context, file *File, head []byte, stated Dialect) (err error) {
	layout := file.Layout
	if layout.Charset = findCharset(head); layout.Charset == "" && !bytes.HasPrefix(head, []byte(utf8Mark)) {
		if err := refuseForeign(head); err != nil && layout.Format == "" {
			return err
		}
		if layout.Charset, err = chooseCharset(ctx, *file, stated); err != nil {
			return err
		}
	}
	if head, err = readLines(ctx, *file); err != nil {
		return err
	}
	if bytes.HasPrefix(head, []byte(utf8Mark)) {
		head, layout.Start = head[len(utf8Mark):], int64(len(utf8Mark))
	}
	if len(bytes.TrimSpace(head)) == 0 {
		return ErrEmpty
	}
	if layout.Format == "" {
		layout.Format = textFormat(head, layout.Newline, layout.Decimal)
	}
	if layout.Sparse() {
		layout.Columns = []string{LabelColumn}
		return nil
	}
	return sniffDelimited(layout, head, stated)
}

// chooseCharset applies a stated encoding only to a file that is not evidently UTF-8, so that both kinds of file can be mixed.
func chooseCharset(ctx context.Context, file File, stated Dialect) (string, error) {
	if stated.Charset == "" && stated.Legacy == "" {
		return "", nil
	}
	head, err := readHead(ctx, file, headBytes)
	if len(head) == headBytes { // the cut may have split a character
		head = head[:bytes.LastIndexAny(head, "\r\n")+1]
	}
	switch {
	case !utf8.Valid(head):
		return cmp.Or(stated.Charset, stated.Legacy), err
	case isASCII(head):
		return stated.Charset, err
	}
	return "", err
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

// findCharset recognises UTF-16, by its byte-order mark or by the zero bytes of Latin text.
func findCharset(head []byte) string {
	var zeros [2]int
	head = head[:min(len(head), 1024)]
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch {
	case bytes.HasPrefix(head, []byte("\xff\xfe\x00\x00")):
	case bytes.HasPrefix(head, []byte("\xff\xfe")), 4*zeros[1] > len(head) && 20*zeros[0] < zeros[1]:
		return "utf-16le"
	case bytes.HasPrefix(head, []byte("\xfe\xff")), 4*zeros[0] > len(head) && 20*zeros[1] < zeros[0]:
		return "utf-16be"
	}
	return ""
}

var wabbitLine = regexp.MustCompile(`^[-+]?\d[^|,;\t\n]* \|\w+ [^|\s]`)

// refuseForeign names formats that would otherwise be read as a table of nonsense.
func refuseForeign(head []byte) error {
	for _, f := range []struct{ magic, what string }{
		{"PK\x03\x04", "a zip archive or a spreadsheet; unpack it or save it as CSV"},
		{"\xd0\xcf\x11\xe0", "a spreadsheet; save it as CSV"},
		{"BZh91AY", "compressed with bzip2; use gzip or zstd"},
		{"\xfd7zXZ", "compressed with xz; use gzip or zstd"},
		{`{"`, "JSON; convert it to CSV or Parquet"},
		{"[{", "JSON; convert it to CSV or Parquet"},
		{"<!DOCTYPE", "a web page, perhaps from a failed download"},
		{"<html", "a web page, perhaps from a failed download"},
		{"<?xml", "XML; convert it to CSV or Parquet"},
		{"version https://git-lfs", "a Git LFS pointer; fetch the file that it stands for"},
	} {
		if bytes.HasPrefix(head, []byte(f.magic)) {
			return errors.New("the file is " + f.what)
		}
	}
	if wabbitLine.Match(head) {
		return errors.New("the file is in Vowpal Wabbit's format; convert it to libsvm or CSV")
	}
	controls := 0
	for _, b := range head {
		if b < '\t' && b != 1 { // Hive delimits with byte 1
			controls++
		}
	}
	if controls > 4 && 50*controls > len(head) {
		return errors.New("the file is not text, Parquet, TFRecord or IDX; data.format can state its format")
	}
	return nil
}
