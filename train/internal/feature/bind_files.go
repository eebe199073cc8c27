package feature

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/train/internal/source"
)

// Reconcile makes one data set of some files, of which there is at least one. enc is nil if an encoding is to be learned from them.
//
// It settles their folder columns, and marks the files that lack columns which others have. For that it replaces layouts, and
// files that shared one still do. It names a file that does not belong with the others.
func Reconcile(files []source.File, roles Roles, enc *Encoding) error {
	settleFolders(files, roles, enc)
	groups := groupByLayout(files)
	var (
		// counts says whether a column is one that files are compared by.
		counts func(name string) bool
		err    error
	)
	if enc == nil {
		counts, err = checkTrainingFiles(groups, roles)
	} else {
		counts, err = enc.checkScoredFiles(groups)
	}
	if err != nil || counts == nil {
		return err
	}
	markPartial(files, groups, counts)
	return nil
}

// fileGroup is the first of some files that are alike, and their number.
type fileGroup struct {
	source.File
	count int
}

func groupByLayout(files []source.File) []fileGroup {
	var groups []fileGroup
	places := map[*source.Layout]int{}
	for _, file := range files {
		if _, known := places[file.Layout]; !known {
			places[file.Layout] = len(groups)
			groups = append(groups, fileGroup{File: file})
		}
		groups[places[file.Layout]].count++
	}
	return groups
}

// typical returns the file that the others are compared with, so that a stray file is blamed even if it comes first.
// It has the label if any file does, then the commonest columns, and then the most.
func typical(groups []fileGroup, label string) source.File {
	signatures := make([]string, len(groups))
	files := map[string]int{}
	for i, g := range groups {
		signatures[i] = string(shapeOf(g.Layout)) + "\n" + strings.Join(g.Layout.OwnColumns(), "\n")
		files[signatures[i]] += g.count
	}
	var best source.File
	var bestRank []int
	for i, g := range groups {
		rank := []int{0, files[signatures[i]], len(g.Layout.OwnColumns())}
		if _, err := findColumn(g.Layout.Columns, cmp.Or(label, source.LabelColumn)); err == nil {
			rank[0] = 1
		}
		if slices.Compare(rank, bestRank) > 0 {
			best, bestRank = g.File, rank
		}
	}
	return best
}

func checkTrainingFiles(groups []fileGroup, roles Roles) (counts func(string) bool, err error) {
	usual := typical(groups, cmp.Or(cmp.Or(roles.LabelColumns()...), roles.Item))
	if err := checkSparseFolders(usual, roles); err != nil {
		return nil, err
	}
	uncounted := nameSet{}
	for _, name := range slices.Concat([]string{roles.Label, roles.Weight}, roles.headColumns(), roles.Ignore) {
		if i, err := findColumn(usual.Layout.Columns, name); err == nil {
			name = usual.Layout.Columns[i]
		}
		uncounted.add([]string{name})
	}
	counts = func(name string) bool { return !uncounted.has(name) }
	for _, g := range groups {
		if err := checkShape(g.Layout, shapeOf(usual.Layout), usual.Layout.Pixels); err != nil {
			return nil, source.InFile(g.Path, err)
		}
		if err := checkBelongs(g.Layout, usual, counts); err != nil {
			return nil, source.InFile(g.Path, err)
		}
	}
	return counts, nil
}

// checkScoredFiles refuses a feature that no file has. It returns no function where each file must have all features by itself.
func (e *Encoding) checkScoredFiles(groups []fileGroup) (counts func(string) bool, err error) {
	groups = slices.DeleteFunc(slices.Clone(groups), func(g fileGroup) bool { return !isNamedTable(g.Layout) })
	if shape, _ := e.Shape(); shape != "" || e.Unnamed || len(groups) < 2 {
		return nil, nil
	}
	present, nulls := nameSet{}, nameSet{}
	for _, g := range groups {
		present.add(g.Layout.Columns)
		maps.Copy(nulls, nullColumns(g.Layout))
	}
	features := nameSet{}
	var absent []string
	for _, c := range e.Columns {
		if c.Role != RoleFeature {
			continue
		}
		features.add([]string{c.Name})
		if !present.has(c.Name) && !nulls.hasAround(c.Name) {
			absent = append(absent, c.Name)
		}
	}
	if len(absent) > 0 {
		if i := slices.IndexFunc(groups, func(g fileGroup) bool { return !omitsMissing(g.Layout) }); i >= 0 {
			return nil, source.InFile(groups[i].Path, e.missingColumns(groups[i].Layout, absent))
		}
		return nil, nil
	}
	usual := typical(groups, e.Label())
	for _, g := range groups {
		if !lacksAny(g.Layout, features) {
			continue
		}
		if err := checkBelongs(g.Layout, usual, features.has); err != nil {
			return nil, source.InFile(g.Path, err)
		}
	}
	return features.has, nil
}

func isNamedTable(layout *source.Layout) bool { return !layout.Unnamed && shapeOf(layout) == "" }

func lacksAny(layout *source.Layout, names nameSet) bool {
	has := setOf(layout.Columns...)
	for name := range names {
		if !has[name] {
			return true
		}
	}
	return false
}

// checkBelongs tells a table that has gained or lost columns from another table. The two files must share half the columns of the
// narrower one, and a fifth of those of the wider one.
func checkBelongs(layout *source.Layout, usual source.File, counts func(string) bool) error {
	const advice = "If it is no data, move it or name the data with a glob"
	own, usualOwn := layout.OwnColumns(), usual.Layout.OwnColumns()
	// A difference of one may be a trailing delimiter or an index, which matching by position allows for.
	if usual.Layout.Unnamed && max(len(own), len(usualOwn)) > min(len(own), len(usualOwn))+1 {
		return fmt.Errorf("there are %d columns where %s has %d, and without names in both they are matched by position. %s",
			len(own), usual.Path, len(usualOwn), advice)
	}
	if !isNamedTable(layout) || !isNamedTable(usual.Layout) {
		return nil
	}
	// A column that either file takes from its folders says nothing of what the files are.
	folders := setOf(slices.Concat(layout.FolderKeys(), usual.Layout.FolderKeys())...)
	uncounted := func(name string) bool { return !counts(name) || folders.has(name) }
	ours := setOf(slices.DeleteFunc(slices.Clone(own), uncounted)...)
	theirs := setOf(slices.DeleteFunc(slices.Clone(usualOwn), uncounted)...)
	shared := 0
	for name := range ours {
		if theirs[name] {
			shared++
		}
	}
	if 2*shared >= min(len(ours), len(theirs)) && 5*shared >= max(len(ours), len(theirs)) {
		return nil
	}
	return fmt.Errorf("the file shares too few columns with the rest of the data: it has %s, and %s has %s. %s",
		listNames(own), usual.Path, listNames(usualOwn), advice)
}

func markPartial(files []source.File, groups []fileGroup, counts func(string) bool) {
	all := nameSet{}
	for _, g := range groups {
		if isNamedTable(g.Layout) {
			all.add(slices.DeleteFunc(slices.Clone(g.Layout.Columns), func(name string) bool { return !counts(name) }))
		}
	}
	marked := map[*source.Layout]*source.Layout{}
	for _, g := range groups {
		if isNamedTable(g.Layout) && lacksAny(g.Layout, all) {
			marked[g.Layout] = new(*g.Layout)
			marked[g.Layout].Partial = true
		}
	}
	for i, file := range files {
		files[i].Layout = cmp.Or(marked[file.Layout], file.Layout)
	}
}
