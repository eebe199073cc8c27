package dataset

import (
	"fmt"
	"slices"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// Cut divides data by time into two periods. It is a function of the data and the share alone.
type Cut struct {
	Clock clock `json:"clock"`
	// Share is the part of the rows that was asked for.
	Share float64 `json:"share"`
	// From is the first time of the late period. FromCell is how the data writes it, if that is known.
	From     moment `json:"from"`
	FromCell string `json:"from_cell,omitempty"`
	// Late counts the rows of the late period in each split.
	Late []int64 `json:"late"`
	// Untimed counts the rows with no time. They are early, as nothing shows them to be later than the rows that are trained on.
	Untimed int64 `json:"untimed,omitempty"`
	// EarlyBundles and LateBundles are the Bundles of each period.
	EarlyBundles *Bundles `json:"early_bundles,omitempty"`
	LateBundles  *Bundles `json:"late_bundles,omitempty"`
}

// Period is one side of a [Cut]. The splits of a description that has one count only its rows, and a reader passes over the others.
type Period struct {
	Clock clock  `json:"clock"`
	From  moment `json:"from"`
	Late  bool   `json:"late,omitempty"`
}

// holds reports whether a record is in the period.
func (p *Period) holds(c *fileClock, r *source.Record) bool {
	at, kind := c.read(r)
	return p.Late == (kind != timeMissing && at.compare(p.From) >= 0)
}

// withCut returns a copy of d that has a cut, whose periods it deals into bundles.
func (d *Description) withCut(cut *Cut, enc *feature.Encoding, opts Options) *Description {
	d = d.clone()
	d.Cut = cut
	early, late := d.Periods()
	early.bundle(enc, opts)
	late.bundle(enc, opts)
	cut.EarlyBundles, cut.LateBundles = early.Bundles, late.Bundles
	return d
}

// Periods describes the rows before and after d's cut as two sets of data. Neither is empty.
func (d *Description) Periods() (early, late *Description) {
	return d.period(false, d.Cut.EarlyBundles), d.period(true, d.Cut.LateBundles)
}

func (d *Description) period(late bool, bundles *Bundles) *Description {
	p := d.clone()
	p.Cut, p.Period = nil, &Period{Clock: d.Cut.Clock, From: d.Cut.From, Late: late}
	p.Rows, p.Splits, p.Bundles = 0, nil, bundles
	for i := range p.Files {
		p.Files[i].Rows = 0
	}
	for i, split := range d.Splits {
		rows := d.Cut.Late[i]
		if !late {
			rows = split.Rows - rows
		}
		if rows == 0 {
			continue
		}
		split.Items, split.Rows = share(split.Items, 0, rows, split.Rows), rows
		p.Splits = append(p.Splits, split)
		p.Files[split.File].Rows += rows
		p.Rows += rows
	}
	return p
}

// fits guards against a cut that was loaded from a damaged file.
func (c *Cut) fits(splits []Split) bool {
	return slices.EqualFunc(c.Late, splits, func(late int64, s Split) bool { return late >= 0 && late <= s.Rows })
}

// Column returns the name of the column that orders the rows.
func (c *Cut) Column() string { return c.Clock.Column }

// Summary says where the cut lies, in a line for a person.
func (c *Cut) Summary() string {
	column := source.Show(c.Clock.Column)
	line := fmt.Sprintf("the rows with the last value of %s are held out", column)
	if c.FromCell != "" {
		line = fmt.Sprintf("the rows whose %s is %s or later are held out", column, c.FromCell)
	}
	if c.Clock.Order != byValue {
		line += ", in the order of its text"
	}
	if c.Untimed > 0 {
		line += fmt.Sprintf("; training takes the %s with no %s", counted(c.Untimed, "row"), column)
	}
	return line
}
