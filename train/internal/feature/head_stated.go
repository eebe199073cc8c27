package feature

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/train/internal/source"
)

// positive is one statement of data.positive.
type positive struct {
	// head is anyHead for a bare word.
	head int
	word string
}

const anyHead = -1

// parsePositives reads data.positive for data.labels: WORD or COLUMN=WORD, or several with commas between them.
// A label may itself hold a comma or an equals sign, so text that some head has is not taken apart.
func (e *Encoding) parsePositives(stated string, heads []Head, has func(head int, word string) bool) (all []positive) {
	names := make([]string, len(e.Columns))
	for i, c := range e.Columns {
		names[i] = c.Name
	}
	parse := func(text string) (p positive, known bool) {
		p = positive{anyHead, strings.TrimSpace(text)}
		for h := range heads {
			if has(h, p.word) {
				return p, true
			}
		}
		name, word, cut := strings.Cut(p.word, "=")
		column, err := findColumn(names, strings.TrimSpace(name))
		h := slices.IndexFunc(heads, func(head Head) bool { return head.Column == column })
		if !cut || err != nil || h < 0 {
			return p, false
		}
		p = positive{h, strings.TrimSpace(word)}
		return p, has(h, p.word)
	}
	if stated == "" {
		return nil
	}
	if p, known := parse(stated); known {
		return []positive{p}
	}
	for text := range strings.SplitSeq(stated, ",") {
		p, _ := parse(text)
		all = append(all, p)
	}
	return all
}

// positives returns the word that data.positive states for each head, if any.
func (l *Learner) positives(heads []Head) ([]string, error) {
	// Beyond the limit on classes the counts depend on which watcher saw which rows.
	has := func(h int, word string) bool {
		return !l.heads[h].overflow && l.heads[h].byKey[labelKey([]byte(word), source.Point)] != nil
	}
	words := make([]string, len(heads))
	for _, p := range l.enc.parsePositives(l.roles.Positive, heads, has) {
		var meant []int
		var names []string
		for h, head := range heads {
			if p.head == h || p.head == anyHead && has(h, p.word) {
				meant = append(meant, h)
				names = append(names, head.Name)
			}
		}
		switch {
		case len(meant) == 0 || p.word == "":
			return nil, source.BadOption("positive", fmt.Sprintf("no column of data.labels holds the label %s", source.Quote(p.word)))
		case len(meant) > 1 && slices.ContainsFunc(meant, func(h int) bool { return len(l.heads[h].byKey) > 2 }):
			return nil, source.BadOption("positive",
				fmt.Sprintf("the columns %s all hold %s, so say which is meant, as COLUMN=WORD", listNames(names), source.Quote(p.word)))
		}
		for _, h := range meant {
			if words[h] != "" {
				return nil, source.BadOption("positive", fmt.Sprintf("it gives column %s two positive labels", source.Show(heads[h].Name)))
			}
			words[h] = p.word
		}
	}
	return words, nil
}

// CheckHeads refuses what is stated of labels, unless a saved model predicts just those.
// A column that is given by number is checked later, against the files.
func (e *Encoding) CheckHeads(roles Roles) error {
	heads := e.Heads()
	names := make([]string, len(heads))
	for h, head := range heads {
		names[h] = head.Name
	}
	predicts := "the saved model predicts " + listNames(names)
	if roles.Label != "" {
		return source.BadOption("label", predicts+", so give data.labels or neither")
	}
	if len(roles.Labels) > 0 && len(roles.Labels) != len(heads) {
		return source.BadOption("labels", predicts+", and cannot gain or lose a label: train a new model for that")
	}
	for h, head := range heads {
		var column string
		var stated Task
		if len(roles.Labels) > 0 {
			column, stated = splitTask(roles.Labels[h])
		}
		_, err := strconv.Atoi(strings.TrimSpace(column))
		if column != "" && err != nil && !e.Unnamed && source.FoldName(column) != source.FoldName(head.Name) {
			return source.BadOption("labels", fmt.Sprintf("%s, in that order, and not %s", predicts, listNames(roles.LabelColumns())))
		}
		if task := cmp.Or(stated, Task(roles.Task), head.Task); task != head.Task {
			option := "labels"
			if stated == "" {
				option = "task"
			}
			const problem = "the saved model's task for %s is %s, not %s"
			return source.BadOption(option, fmt.Sprintf(problem, source.Show(head.Name), head.Task, task))
		}
	}
	return e.checkPositives(roles.Positive)
}

func (e *Encoding) checkPositives(stated string) error {
	heads := e.Heads()
	has := func(h int, word string) bool { return e.only(heads[h]).IsPositive(word) }
	for _, p := range e.parsePositives(stated, heads, has) {
		agrees := false
		for h := range heads {
			agrees = agrees || (p.head == h || p.head == anyHead) && has(h, p.word)
		}
		if !agrees {
			return source.BadOption("positive", fmt.Sprintf("%s is not the saved model's positive class", source.Quote(p.word)))
		}
	}
	return nil
}

// numberedLabels returns the columns of data.labels that are given by number.
func (r Roles) numberedLabels() (numbers []string) {
	for _, column := range r.headColumns() {
		numbers = append(numbers, numbersAmong(column)...)
	}
	return numbers
}
