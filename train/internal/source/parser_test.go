package source

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/muster/muster/internal/testing/testkit"
)

func layoutOf(format Format, columns int) File {
	names := Numbered(make([]string, columns))
	return File{Layout: &Layout{Format: format, Delimiter: ',', Newline: '\n', Backslashes: true, Columns: names}}
}

// readAll describes each record and each error that a parser gives.
func readAll(file File, in io.Reader) []string {
	var (
		p   Parser
		r   Record
		all []string
	)
	for p.Reset(file, in); ; {
		err := p.Next(&r)
		if _, bad := errors.AsType[*RowError](err); bad {
			all = append(all, err.Error())
			continue
		} else if errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			return append(all, err.Error())
		}
		cells := make([]string, len(r.Cells))
		for i := range cells {
			cells[i] = string(r.Cell(i))
		}
		for _, e := range r.Entries {
			cells = append(cells, fmt.Sprintf("%d:%s:%v", e.Field, r.At(e.Index), e.Value))
		}
		all = append(all, fmt.Sprintf("%d %q", r.Line, cells))
	}
}

func TestQuotesAndLineNumbers(t *testing.T) {
	got := readAll(layoutOf(Delimited, 2), strings.NewReader(
		"a, \"b,\r\n\"\"c\"\"\" \r\n\n5\" disk,\"Weird Al\" Yankovic\n\"x,y\"z,1\n1,2,,\n\"open,1\nlast,"))
	want := []string{
		`1 ["a" "b,\n\"c\""]`,
		`4 ["5\" disk" "\"Weird Al\" Yankovic"]`,
		":5: " + errAfterQuote.Error(),
		`6 ["1" "2"]`,
		":7: " + errOpenQuote.Error(),
		`8 ["last" ""]`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestReadsWhatEncodingCSVWrites(t *testing.T) {
	testkit.SeedProperties(100)
	rapid.Check(t, func(t *rapid.T) {
		width := rapid.IntRange(1, 30).Draw(t, "width")
		alphabet := rapid.SampledFrom([]string{"ab-+1", "ab1 ", "ab,;\t\"\né ", `a"\`}).Draw(t, "alphabet")
		cell := rapid.StringOfN(rapid.RuneFrom([]rune(alphabet)), 0, 12, -1)
		file := layoutOf(Delimited, width)
		file.Layout.Delimiter = rapid.SampledFrom([]byte(",;\t|")).Draw(t, "delimiter")
		var (
			text bytes.Buffer
			want []string
		)
		w := csv.NewWriter(&text)
		w.Comma, w.UseCRLF = rune(file.Layout.Delimiter), rapid.Bool().Draw(t, "crlf")
		for _, row := range rapid.SliceOfN(rapid.SliceOfN(cell, width, width), 1, 5).Draw(t, "rows") {
			line := 1 + bytes.Count(text.Bytes(), []byte("\n"))
			if err := w.WriteAll([][]string{row}); err != nil {
				t.Fatal(err)
			}
			for i := range row {
				row[i] = strings.TrimSpace(row[i])
			}
			if strings.Join(row, "") != "" {
				want = append(want, fmt.Sprintf("%d %q", line, row))
			}
		}
		// Lines that are also whole rows without their quotes are ambiguous.
		if got := readAll(file, &text); !slices.Equal(got, want) && !strings.Contains(fmt.Sprint(got), errSwallowed.Error()) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

// FuzzParser checks that records do not depend on how the bytes arrive.
func FuzzParser(f *testing.F) {
	for _, seed := range []string{"a,\"b\n\"\"\"\r\n1,2", "1 2:3 # x\n0 1:2:3\n", "\x0a\x00\x00\x00\x01\x00\x00\x00a\x01\x00\x00\x00b"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, format := range []Format{Delimited, LibSVM, LibFFM, TFRecord, Parquet} {
			file := layoutOf(format, 2)
			whole, dripped := readAll(file, bytes.NewReader(data)), readAll(file, iotest.OneByteReader(bytes.NewReader(data)))
			if !slices.Equal(whole, dripped) {
				t.Fatalf("%s: %q, and byte by byte %q", format, whole, dripped)
			}
		}
	})
}

// FuzzExample reaches the decoder that checksums keep random bytes from.
func FuzzExample(f *testing.F) {
	f.Add([]byte("\n\x0e\n\x0c\n\x011\x12\x07\n\x05\n\x03abc"))
	f.Add([]byte("\n\x0f\n\x0d\n\x012\x12\x08\x12\x06\n\x04\x00\x00\x80\x3f"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var (
			d exampleDecoder
			r Record
		)
		if !d.decode(&r, data, &Layout{Columns: []string{"1", "2"}}) {
			return
		}
		for i := range 2 {
			if cell := r.Display(i); strings.ToValidUTF8(cell, "") != cell {
				t.Fatalf("cell %d is %q", i, cell)
			}
		}
	})
}
