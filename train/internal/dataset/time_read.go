package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// moment is a row's time: a number, a date's seconds since 1970, or text that sorts.
type moment struct {
	_      struct{} `cbor:",toarray"`
	Number float64
	Text   string
}

func (m moment) compare(other moment) int {
	return cmp.Or(cmp.Compare(m.Number, other.Number), strings.Compare(m.Text, other.Text))
}

// timeKind is what a cell of the time column holds.
type timeKind int

const (
	timeNumber timeKind = iota
	timeDate
	timeText
	// timeAmbiguous is a date whose day or month may come first, or a number whose mark may group thousands.
	timeAmbiguous
	timeMissing
)

// timeOrder says how the cells of a time column are compared.
type timeOrder string

const (
	// byValue reads each cell as a number or a date if it can.
	byValue timeOrder = "value"
	// byBytes is for text of one length, such as a ULID, which may be all digits by chance.
	byBytes timeOrder = "bytes"
	// byDigits is for other text. A run of digits counts as a number, so week 9 comes before week 10.
	byDigits timeOrder = "digits"
)

// longestTime is how many bytes of a text are compared. Rows whose times differ only later are on one side of a cut.
const longestTime = 128

// clock says where the rows' times are, and how they compare.
type clock struct {
	Column string    `json:"column"`
	Order  timeOrder `json:"order"`
}

// fileClock reads the times of files with one layout.
type fileClock struct {
	clock
	cell    int
	mark    source.Mark
	orders  source.Orders
	missing []string
}

func (c clock) bind(enc *feature.Encoding, file source.File, encoder *feature.Encoder) (*fileClock, error) {
	cell, err := encoder.FindCell(c.Column)
	if err != nil {
		return nil, source.BadOption("time", file.Path+": "+err.Error())
	}
	orders := file.Layout.Orders().Or(enc.DateOrders(c.Column))
	return &fileClock{clock: c, cell: cell, mark: file.Layout.Decimal, orders: orders, missing: enc.Missing}, nil
}

func (c *fileClock) read(r *source.Record) (moment, timeKind) {
	cell := r.Cell(c.cell)
	if source.IsMissing(cell, c.missing) {
		return moment{}, timeMissing
	}
	cell = cell[:min(len(cell), longestTime)]
	if c.Order == byValue {
		kind := timeNumber
		x, verdict := source.ParseNumber(cell, c.mark)
		if verdict == source.Invalid {
			kind = timeDate
			x, verdict = source.ParseDate(cell, c.orders)
		}
		switch verdict {
		case source.Valid:
			return moment{Number: x}, kind
		case source.Ambiguous:
			return moment{}, timeAmbiguous
		}
	}
	// A cell that was cut short may end within a character, and a job can store only valid text.
	text := strings.ToValidUTF8(string(cell), "")
	if c.Order == byDigits {
		text = padDigits(text)
	}
	return moment{Text: text}, timeText
}

// padDigits gives each run of digits one width, so that text sorts by their values.
func padDigits(text string) string {
	const width = 20
	var padded strings.Builder
	for text != "" {
		digits := len(text) - len(strings.TrimLeft(text, "0123456789"))
		if digits > 0 {
			padded.WriteString(strings.Repeat("0", max(width-digits, 0)))
		}
		taken := max(digits, 1)
		padded.WriteString(text[:taken])
		text = text[taken:]
	}
	return padded.String()
}

// eachTime visits the usable rows of split i. Unless some row is bad, it reads no more of a row than its time.
func (d *Description) eachTime(ctx context.Context, i int, enc *feature.Encoding, c clock, visit func(*fileClock, *source.Record)) error {
	file := d.source(d.Splits[i].File)
	encoder, err := feature.NewEncoder(enc, file, true)
	if err != nil {
		return err
	}
	bound, err := c.bind(enc, file, encoder)
	if err != nil {
		return err
	}
	wanted, skimmed := encoder.Wanted(), 0
	if d.BadRows == 0 {
		clear(wanted)
		skimmed = bound.cell + 1
	}
	wanted[bound.cell] = true
	in, err := d.openSplit(ctx, i, wanted)
	if err != nil {
		return source.InFile(file.Path, err)
	}
	defer in.Close()
	in.Skim(skimmed)
	var (
		record  source.Record
		encoded feature.Rows
	)
	for rows := int64(0); rows < d.Splits[i].Rows; {
		err := in.Next(&record)
		if _, bad := errors.AsType[*RowError](err); bad {
			continue
		}
		if errors.Is(err, io.EOF) {
			return changed(file.Path, "rows are missing")
		}
		if err != nil {
			return source.InFile(file.Path, err)
		}
		encoded.Reset()
		if d.BadRows == 0 || encoder.Append(&encoded, &record) == "" {
			visit(bound, &record)
			rows++
		}
	}
	return nil
}

// timeExample is a quoted cell of the time column, for a message.
type timeExample struct{ Path, Cell string }

func (e timeExample) String() string { return fmt.Sprintf("%s in %s", e.Cell, e.Path) }
