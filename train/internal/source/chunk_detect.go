package source

import (
	"bytes"
	"cmp"
	"context"
	"strings"
)

// DetectTop is [Detect] for a file that may be huge or still growing. It judges by the first whole records alone,
// so for JSON Lines and TFRecord, where any record may bring a new column, use [DescribeChunk] before each chunk is read.
func DetectTop(ctx context.Context, path string, stated Dialect) (File, error) {
	compression, _, err := findCompression(ctx, path)
	if err != nil {
		return File{}, InFile(path, err)
	}
	unpacked := File{Path: path, Layout: &Layout{Compression: compression}}
	var top []byte
	for _, limit := range []int{headBytes, 8 * headBytes, MaxRecord + maxFraming} {
		if top, err = readHead(ctx, unpacked, limit); err != nil {
			return File{}, InFile(path, err)
		}
		format := cmp.Or(stated.Format, binaryFormat(top, path))
		if format == Parquet || format == IDX {
			return Detect(ctx, path, stated)
		}
		whole, records := wholeRecords(top, format, charsetOf(top, stated.Charset))
		ended := len(top) < limit
		// A header alone says too little, so a first row without a line end is kept.
		if records > 1 || records == 1 && (format == TFRecord || !ended) {
			top = whole
		}
		if ended || records >= headLines {
			break
		}
	}
	file, err := Detect(Hold(ctx, path, top), path, stated)
	file.Layout.Compression = compression
	return file, err
}

// wholeRecords cuts off what follows the last line end or the last whole TFRecord, and counts what is left.
func wholeRecords(top []byte, format Format, charset string) (whole []byte, records int) {
	if format == TFRecord {
		c := NewCutter(File{Layout: &Layout{Format: TFRecord}}, bytes.NewReader(top))
		chunk, _ := c.Next(int64(len(top)), len(top)) // The records before any damage are enough.
		return chunk.Bytes, int(chunk.Lines)
	}
	end := bytes.LastIndexAny(top, "\r\n") + 1
	if strings.HasPrefix(charset, "utf-16") {
		end = min(end+end%2, len(top)&^1)
	}
	return top[:end], max(bytes.Count(top, []byte("\n")), bytes.Count(top, []byte("\r")))
}

// SelfDescribing reports whether each record names its own columns.
func (l *Layout) SelfDescribing() bool { return l.Format == JSONL || l.Format == TFRecord }

// DescribeChunk returns a file with the columns of one of its chunks. The file has no folder columns yet.
func DescribeChunk(ctx context.Context, file File, chunk []byte, stated Dialect) (File, error) {
	if !file.Layout.SelfDescribing() {
		return file, nil
	}
	top := file.Layout
	file.Layout = &Layout{Format: top.Format, Newline: top.Newline, Decimal: top.Decimal, Undecoded: top.Undecoded}
	var err error
	if top.Format == TFRecord {
		err = describeExamples(Hold(ctx, file.Path, chunk), &file, stated.Untyped)
	} else {
		// A line that is not text is a bad row, and must not keep the others from being described.
		var text []byte
		for line := range bytes.SplitAfterSeq(chunk, []byte{top.Newline}) {
			if checkText(line, top) == nil {
				text = append(text, line...)
			}
		}
		stated.Format = JSONL
		err = describeJSON(Hold(ctx, file.Path, text), &file, stated)
	}
	file.Layout.Dates, file.Layout.DottedDates = top.Dates, top.DottedDates
	return file, InFile(file.Path, err)
}
