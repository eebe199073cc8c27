// Package report draws an evaluation as one page of HTML that needs no network and no script.
package report

import (
	_ "embed"
	"html/template"
	"io"
	"strings"

	"github.com/muster/muster/internal/launch"
)

// Page is all that a report shows. Every string in it is shown as text.
type Page struct {
	Title string
	Facts []Fact
	// Verdict is the outcome of a comparison, if there was one.
	Verdict  Cell
	Sections []Section
}

// Fact is a name with a value, and perhaps a remark on that.
type Fact struct{ Name, Value, Remark string }

// Section is a part of a page. ID is its name in a link.
type Section struct {
	ID, Title string
	Parts     []Part
	// Notes say how to read the section.
	Notes []string
}

// Part is a part of a section, such as that for one label. Any of its fields may be empty.
type Part struct {
	Title  string
	Cards  []Fact
	Charts []Chart
	Table  Table
	Notes  []string
}

// Table has a name in the first cell of each row, and figures in the others.
type Table struct {
	Header []string
	Rows   [][]Cell
}

// Cell is a text with a quieter detail, or a bar.
type Cell struct {
	Text, Detail string
	Tone         Tone
	Bar          *Bar
}

// Tone colours a cell.
type Tone string

// The tones. The zero value is neutral.
const (
	Good  Tone = "good"
	Bad   Tone = "bad"
	Quiet Tone = "quiet"
)

//go:embed page.html
var pageText string

// Write writes the page.
func (p *Page) Write(w io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{"text": readable, "figure": withMinus}).Parse(pageText)
	if err != nil {
		return err
	}
	return page.Execute(w, p)
}

// withMinus writes a minus sign that is as wide as a plus, so that a column of figures lines up.
func withMinus(figure string) string { return strings.ReplaceAll(figure, "-", "−") }

// readable spells out the characters that would be invisible or turn their neighbours around, and cuts a text that would fill the page.
func readable(text string) string {
	const longest = 600
	runes := []rune(launch.Printable(text, ""))
	if len(runes) > longest {
		return string(runes[:longest]) + "…"
	}
	return string(runes)
}
