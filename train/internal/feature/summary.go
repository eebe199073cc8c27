package feature

import (
	"fmt"
	"strings"

	"github.com/muster/muster/train/internal/source"
)

// Summary says what was decided about the task and each column, in a few lines for a person.
func (e *Encoding) Summary() []string {
	lines := e.describeHeads()
	if e.Task == Retrieval {
		lines[0] = e.describeTowers()
	}
	uses := e.uses()
	var order []string
	groups := map[string][]string{}
	for i, c := range e.Columns {
		if c.Role == RoleLabel {
			continue
		}
		heading := uses[i]
		if c.Note != "" {
			heading += " (" + c.Note + ")"
		}
		if groups[heading] == nil {
			order = append(order, heading)
		}
		groups[heading] = append(groups[heading], c.Name)
	}
	for _, heading := range order {
		lines = append(lines, heading+": "+listNames(groups[heading]))
	}
	if e.Sparse() {
		lines = append(lines, fmt.Sprintf("sparse features with values, fields: %d", len(e.Fields)))
	}
	lines = append(lines, e.describeOutcomes()...)
	return append(lines, e.describeLeaks()...)
}

// useBoth is the use of a column that has a key for each value beside its bucket and slope.
const useBoth = "numeric and categorical"

// uses names what each column serves as.
func (e *Encoding) uses() []string {
	uses := make([]string, len(e.Columns))
	for i, c := range e.Columns {
		uses[i] = string(c.Role)
	}
	for _, f := range e.Fields {
		switch f.Kind {
		case Categorical, Numeric, List, Map:
			if other := Kind(uses[f.Column]); other == Categorical || other == Numeric {
				uses[f.Column] = useBoth
			} else {
				uses[f.Column] = string(f.Kind)
			}
		case Time, Weekday:
			uses[f.Column] = "date"
		}
	}
	for _, v := range e.Vectors {
		uses[v.Column] = fmt.Sprintf("vector of %d", v.Width)
	}
	return uses
}

// describeHeads returns a line about each label.
func (e *Encoding) describeHeads() (lines []string) {
	for _, head := range e.Heads() {
		lines = append(lines, fmt.Sprintf("label %s: %s", source.Show(head.Name), e.only(head).describeTask()))
	}
	return lines
}

// describeLabel names the label within a sentence.
func (e *Encoding) describeLabel() string {
	if e.Task == MultiLabel {
		return "a label"
	}
	return source.Show(e.Label())
}

func (e *Encoding) describeTask() string {
	switch e.Task {
	case Binary:
		return fmt.Sprintf("binary, %s is positive and %s negative", source.Quote(e.Classes[1]), source.Quote(e.Classes[0]))
	case Multiclass:
		return fmt.Sprintf("multiclass, %d classes: %s", len(e.Classes), listNames(e.Classes))
	default:
		return fmt.Sprintf("regression, mean %.4g and deviation %.4g", e.TargetMean, e.TargetDeviation)
	}
}

// listNames joins names for a message, and cuts a long list short.
func listNames(names []string) string {
	const most = 40
	shown := make([]string, min(len(names), most))
	for i := range shown {
		shown[i] = source.Show(names[i])
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), len(names)-most)
	}
	return strings.Join(shown, ", ")
}
