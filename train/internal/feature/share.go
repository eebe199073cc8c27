package feature

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/train/internal/source"
)

// findPair returns the columns of a pair such as history=item_id. A column's name may itself hold an equals sign.
func findPair(pair string, find func(name string) (int, error)) (sharer, owner int, err error) {
	err = fmt.Errorf("%s is not a pair of columns such as history=item_id", source.Quote(pair))
	for at := 1; at < len(pair)-1; at++ {
		if pair[at] != '=' {
			continue
		}
		if sharer, err = find(strings.TrimSpace(pair[:at])); err != nil {
			continue
		}
		if owner, err = find(strings.TrimSpace(pair[at+1:])); err == nil {
			return sharer, owner, nil
		}
	}
	return 0, 0, err
}

// assignShares notes, for each column that shares another's values, the column at the end of its chain.
func (l *Learner) assignShares(columns []string) error {
	next := map[int]int{}
	for _, pair := range l.roles.Shares {
		sharer, owner, err := findPair(pair, func(name string) (int, error) { return findColumn(columns, name) })
		if err != nil {
			return err
		}
		for _, column := range []int{sharer, owner} {
			if err := l.checkHoldsKeys(column); err != nil {
				return err
			}
		}
		if other, stated := next[sharer]; stated && other != owner {
			return fmt.Errorf("column %s cannot share the values of both %s and %s",
				source.Show(columns[sharer]), source.Show(columns[other]), source.Show(columns[owner]))
		}
		next[sharer] = owner
	}
	l.owners = map[int]int{}
	for sharer := range columns {
		chain := []string{source.Show(columns[sharer])}
		for owner, shares := next[sharer]; shares && len(chain) <= len(next); owner, shares = next[owner] {
			chain = append(chain, source.Show(columns[owner]))
			if owner == sharer {
				return fmt.Errorf("%s is a loop; one column must own the values that the others share", strings.Join(chain, "="))
			}
			l.owners[sharer] = owner
		}
	}
	return nil
}

// checkHoldsKeys refuses a column that cannot have a key for each of its values.
func (l *Learner) checkHoldsKeys(column int) error {
	name := source.Show(l.enc.Columns[column].Name)
	switch role := l.enc.Columns[column].Role; {
	case role == RoleIgnored:
		return fmt.Errorf("column %s is also named by data.ignore", name)
	case role != RoleFeature:
		return fmt.Errorf("column %s is the %s, and no feature", name, role)
	case l.shape != "":
		return fmt.Errorf("%s data has no columns of categories", l.shape)
	case l.stated[column] == Numeric:
		return fmt.Errorf("column %s is also named by data.numeric", name)
	}
	return nil
}

// isShared reports whether a column shares another's values, or owns those that another shares.
func (l *Learner) isShared(column int) bool {
	_, shares := l.owners[column]
	return shares || len(l.sharersOf(column)) > 0
}

func (l *Learner) sharersOf(owner int) (sharers []int) {
	for sharer, itsOwner := range l.owners {
		if itsOwner == owner {
			sharers = append(sharers, sharer)
		}
	}
	slices.Sort(sharers)
	return sharers
}

// decideShared replaces the verdicts of the columns that have their values in common, which were first judged one by one.
func (l *Learner) decideShared(verdicts []verdict) error {
	for owner := range verdicts {
		sharers := l.sharersOf(owner)
		if len(sharers) == 0 {
			continue
		}
		columns := append([]int{owner}, sharers...)
		for _, column := range columns {
			if verdicts[column].fields[0].Kind == Map {
				const problem = "column %s holds maps, and only categories and lists can share values"
				return source.BadOption("shares", fmt.Sprintf(problem, source.Show(l.enc.Columns[column].Name)))
			}
		}
		l.findSharedLists(owner, sharers, verdicts)
		l.spellAlike(columns, verdicts)
		for _, sharer := range sharers {
			verdicts[sharer].note = "shares the values of " + source.Show(l.enc.Columns[owner].Name)
		}
	}
	return nil
}

// findSharedLists decides which of the columns hold lists. The owner's values show what a single value looks like, so one cell
// with a separator that they lack is enough to make a list of a column that shares them.
func (l *Learner) findSharedLists(owner int, sharers []int, verdicts []verdict) {
	becomeList := func(column int, p *profile, spelling ListSpelling) {
		list := p.list(spelling)
		verdicts[column].fields, verdicts[column].bracketed = list.fields, list.bracketed
	}
	p := newProfile(l.sample.column(owner, l.enc.Missing))
	if spelling, found := p.findLists(); found && l.stated[owner] == "" {
		becomeList(owner, p, spelling)
	}
	shapes := shapesOf(verdicts[owner].fields[0].writtenValues(p.different, l.enc.Missing))
	for _, sharer := range sharers {
		p := newProfile(l.sample.column(sharer, l.enc.Missing))
		if spelling, found := shapes.findLists(p.different); found && l.stated[sharer] == "" || l.stated[sharer] == List {
			becomeList(sharer, p, spelling)
		}
	}
}

// valueShapes says what the different values of a column look like.
type valueShapes struct {
	texts map[string]bool
	// holding counts the values that hold each of textSeparators, and literals those that look like lists in brackets.
	holding  [len(textSeparators)]int
	literals int
}

func shapesOf(values []written) *valueShapes {
	s := &valueShapes{texts: map[string]bool{}}
	for _, w := range values {
		s.texts[string(w.text)] = true
	}
	for text := range s.texts {
		for i, separator := range textSeparators {
			if strings.ContainsRune(text, separator) {
				s.holding[i]++
			}
		}
		if _, ok := parseLiteral([]byte(text)); ok {
			s.literals++
		}
	}
	return s
}

// findLists judges whether some cells are lists of such values. A column with no values may well be, as histories start empty.
func (s *valueShapes) findLists(cells []sampledCell) (spelling ListSpelling, found bool) {
	// A few values may hold a separator or be in brackets by chance, as the title [REC] is.
	rare := func(count int) bool { return 100*count <= len(s.texts) }
	unknown := slices.DeleteFunc(slices.Clone(cells), func(c sampledCell) bool { return s.texts[string(c.text)] })
	isTyped := func(c sampledCell) bool { return c.typ.List || slices.Contains(c.text, source.ItemSeparator) }
	isLiteral := func(c sampledCell) bool {
		_, ok := parseLiteral(c.text)
		return ok
	}
	found = len(cells) == 0 || slices.ContainsFunc(cells, isTyped) || rare(s.literals) && slices.ContainsFunc(unknown, isLiteral)
	spelling.Separators = itemSeparator
	for i, separator := range []byte(textSeparators) {
		holdsIt := func(c sampledCell) bool { return slices.Contains(c.text, separator) }
		inUse := !found && rare(s.holding[i]) && slices.ContainsFunc(unknown, holdsIt)
		// The separators that no value holds are kept too, so that the model reads the same lists from other programs.
		if inUse || s.holding[i] == 0 {
			spelling.Separators += string(separator)
		}
		found = found || inUse
	}
	return spelling, found
}

// spellAlike gives some columns one spelling, so that a value has the same key in each. The owner comes first.
func (l *Learner) spellAlike(columns []int, verdicts []verdict) {
	common := Field{Numbers: verdicts[columns[0]].fields[0].Numbers}
	cells := make([][]sampledCell, len(columns))
	for i, column := range columns {
		cells[i] = tallied(l.sample.everyCell(column))
		common.Words = append(common.Words, typedWords(cells[i], l.enc.Missing)...)
	}
	slices.Sort(common.Words)
	common.Words = slices.Compact(common.Words)
	var values []written
	for i, column := range columns {
		f := &verdicts[column].fields[0]
		f.Spelling = common.Spelling
		for _, w := range f.writtenValues(cells[i], l.enc.Missing) {
			// Each column may have a style of its own, as each file may: 007 in one is then 7 in the other.
			w.file += i * len(l.files)
			values = append(values, w)
		}
	}
	common.mergeSpellings(values)
	for i, column := range columns {
		v := &verdicts[column]
		v.fields[0].Numbers, v.fields[0].Spelling = common.Numbers, common.Spelling
		v.baseline = l.baseline(cells[i], v)
	}
}

// nameSpaces gives each field that shares another's values the name of that field.
func (l *Learner) nameSpaces() {
	for sharer, owner := range l.owners {
		l.enc.Fields[l.enc.keyField(sharer)].Space = l.enc.Fields[l.enc.keyField(owner)].Name
	}
}

// checkShares refuses stated pairs, unless a saved model's encoding gives both columns the same keys.
func (e *Encoding) checkShares(pairs []string, files []source.File) error {
	find := func(name string) (int, error) {
		column, err := e.locate(name, files)
		if err == nil && column == notInModel {
			err = fmt.Errorf("the saved model has no column %s", source.Show(name))
		}
		return column, err
	}
	for _, pair := range pairs {
		sharer, owner, err := findPair(pair, find)
		if err != nil {
			return err
		}
		a, b := e.keyField(sharer), e.keyField(owner)
		if a < 0 || b < 0 || e.Fields[a].Space == "" || e.Fields[a].seed() != e.Fields[b].seed() {
			return fmt.Errorf("in the saved model column %s does not share the values of %s, and its weights depend on that: "+
				"train a new model to change it", source.Show(e.Columns[sharer].Name), source.Show(e.Columns[owner].Name))
		}
	}
	return nil
}
