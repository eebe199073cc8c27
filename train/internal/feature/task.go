package feature

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/train/internal/source"
)

const (
	maxClasses   = 10_000
	longestLabel = 512
	// maxNumberedClasses is how many consecutive whole numbers are taken for classes, not amounts.
	maxNumberedClasses = 30
)

// withoutStrays drops words among numbers, and the rare labels beside two common ones. Their rows are bad rows.
func withoutStrays(labels []*tally) []*tally {
	numbers := slices.DeleteFunc(slices.Clone(labels), (*tally).isWord)
	words := total(labels) - total(numbers)
	if len(numbers) >= 2 && (20*words <= total(labels) || len(labels) == len(numbers)+1 && hasLabel(labels, "none")) {
		labels = numbers
	}
	if len(labels) > 2 {
		rest := total(labels[2:])
		if 1000*rest <= total(labels) && 20*rest <= labels[1].count || rest <= 2 && labels[1].count >= 20 {
			return labels[:2]
		}
	}
	return labels
}

func hasLabel(labels []*tally, key string) bool {
	return slices.ContainsFunc(labels, func(t *tally) bool { return t.key == key })
}

// learnTask fills in the task and its classes.
func (l *Learner) learnTask() error {
	if l.headColumns != nil {
		return l.learnHeads()
	}
	if l.enc.Task == Retrieval {
		return l.checkItems()
	}
	if l.labels.overflow {
		// After an overflow the counts depend on which watcher saw which rows, so the sample is counted instead.
		sampled := newLabelCounts()
		for _, c := range l.sample.column(l.label, l.enc.Missing) {
			sampled.add(c.text, c.layout.Decimal, nil)
		}
		l.labels.byKey = sampled.byKey
	}
	enc, labels := l.enc, l.withUnseenClass(l.labels.commonest())
	column := "column " + source.Show(enc.Label())
	if len(labels) == 0 {
		return source.UnsettledOption("label", column+" holds no labels")
	}
	if l.roles.Positive != "" {
		return l.learnPositive(labels)
	}
	if enc.Task = Task(l.roles.Task); enc.Task != Multiclass {
		labels = withoutStrays(labels)
	}
	if enc.Task == "" {
		enc.Task = l.guessTask(labels)
	}
	switch {
	case enc.Task == Regression:
		return l.learnTarget()
	case l.labels.overflow:
		return source.BadOption("label", fmt.Sprintf("%s holds more different labels than the limit of %d classes", column, maxClasses))
	case len(labels) == 1:
		return source.UnsettledOption("label",
			fmt.Sprintf("%s holds only the label %s, so there is nothing to learn", column, source.Quote(labels[0].name)))
	case enc.Task == Binary:
		return l.learnBinary(labels)
	}
	slices.SortFunc(labels, func(a, b *tally) int { return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.key, b.key)) })
	enc.Classes = names(labels)
	return nil
}

func names(labels []*tally) []string {
	out := make([]string, len(labels))
	for i, t := range labels {
		out[i] = t.name
	}
	return out
}

func (l *Learner) guessTask(labels []*tally) Task {
	if len(labels) <= 2 && !l.labels.overflow || yesAndNo(labels) {
		return Binary
	}
	if l.pixels > 0 || slices.ContainsFunc(labels, (*tally).isWord) {
		return Multiclass
	}
	lo, hi := math.Inf(1), math.Inf(-1)
	for _, t := range labels {
		if t.number != math.Trunc(t.number) {
			return Regression
		}
		lo, hi = min(lo, t.number), max(hi, t.number)
	}
	name := source.FoldName(l.enc.Label())
	if hasSuffix(name, "class", "category", "type") {
		return Multiclass
	}
	if len(labels) > maxNumberedClasses || hi-lo >= float64(len(labels)) || math.Abs(lo) > 1 ||
		hasSuffix(name, "rating", "stars", "score", "count") {
		return Regression
	}
	return Multiclass
}

// yesAndNo reports whether the labels are spellings of yes and no. -1 beside 0 is a third class.
func yesAndNo(labels []*tally) bool {
	sides := map[bool]bool{}
	for _, t := range labels {
		yes, known := truth(t.key)
		if !known {
			return false
		}
		sides[yes] = true
	}
	return len(sides) == 2 && (!hasLabel(labels, "0") || !hasLabel(labels, "-1"))
}

func (l *Learner) learnBinary(labels []*tally) error {
	if yesAndNo(labels) {
		first, _ := truth(labels[0].key)
		other := slices.IndexFunc(labels, func(t *tally) bool { yes, _ := truth(t.key); return yes != first })
		labels = []*tally{labels[0], labels[other]}
	}
	if len(labels) > 2 && 20*total(labels[2:]) > total(labels) {
		return source.BadOption("task", fmt.Sprintf("a binary task needs two labels or data.positive, but column %s holds %s",
			source.Show(l.enc.Label()), listNames(names(labels))))
	}
	negative, positive := labels[0], labels[1] // the rarer, unless the names say otherwise
	swap := leaning(negative, positive) > leaning(positive, negative)
	if !negative.isWord() && !positive.isWord() {
		swap = negative.number > positive.number
	}
	if swap {
		negative, positive = positive, negative
	}
	l.enc.Classes = []string{negative.name, positive.name}
	l.enc.Positives = float64(positive.count) / float64(negative.count+positive.count)
	return nil
}

// leaning is above 0 for a label that sounds like a yes beside the other, and below 0 for a no.
func leaning(label, other *tally) int {
	if yes, known := truth(label.key); known && yes {
		return 1
	} else if known {
		return -1
	}
	for _, not := range []string{"no", "not", "non", "un", "in"} {
		rest, ok := strings.CutPrefix(label.key, not)
		if bare := strings.TrimLeft(rest, " _-"); ok && (bare == other.key || bare != rest && not[0] == 'n') {
			return -1
		}
	}
	if label.key == "none" {
		return -1
	}
	return 0
}

func (l *Learner) learnPositive(labels []*tally) error {
	key := labelKey([]byte(l.roles.Positive), source.Point)
	at := slices.IndexFunc(labels, func(t *tally) bool { return t.key == key })
	if at < 0 || len(labels) == 1 {
		return source.UnsettledOption("positive", fmt.Sprintf("%s must be one of several labels, and column %s holds %s",
			source.Quote(l.roles.Positive), source.Show(l.enc.Label()), listNames(names(labels))))
	}
	l.enc.Task, l.enc.Rest, l.enc.Classes = Binary, true, []string{"not " + labels[at].name, labels[at].name}
	l.enc.Positives = float64(labels[at].count) / float64(total(labels))
	if len(labels) == 2 {
		l.enc.Classes[0] = labels[1-at].name
	}
	return nil
}

func (l *Learner) learnTarget() error {
	var targets []float64
	for _, c := range l.sample.column(l.label, l.enc.Missing) {
		if x, v := c.number(); v != source.Invalid && fitsFloat32(x) {
			targets = append(targets, x)
		}
	}
	if len(targets) == 0 {
		return source.BadOption("task", "regression needs numbers, but column "+source.Show(l.enc.Label())+" holds "+
			strconv.Itoa(len(l.labels.byKey))+" words, such as "+source.Quote(l.labels.commonest()[0].name))
	}
	l.enc.TargetMean, l.enc.TargetDeviation, _ = moments(targets)
	return nil
}

// labelsClean reports whether every label that was seen is usable.
func (l *Learner) labelsClean() bool {
	if l.headColumns != nil {
		return l.headsClean()
	}
	if l.labels.unusable {
		return false
	}
	if l.enc.Task == Regression || l.enc.Task == Retrieval {
		return l.sound[l.label]&allNumbers != 0
	}
	labeller := newLabeller(l.enc, source.Point)
	for key := range l.labels.byKey {
		if _, ok := labeller.class(key); !ok {
			return false
		}
	}
	return true
}

func hasSuffix(name string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(s string) bool { return strings.HasSuffix(name, s) })
}
