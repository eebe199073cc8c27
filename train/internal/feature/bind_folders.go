package feature

import (
	"fmt"
	"slices"

	"github.com/muster/muster/train/internal/source"
)

const noteFolderOfSparse = "a folder's name, which sparse data and images cannot take as a feature"

// nameSet holds folded names of columns.
type nameSet map[string]bool

func setOf(names ...string) nameSet {
	set := nameSet{}
	set.add(names)
	return set
}

func (s nameSet) add(names []string) {
	for _, name := range names {
		s[source.FoldName(name)] = true
	}
}

func (s nameSet) has(name string) bool { return s[source.FoldName(name)] }

// hasAround reports whether the set has a column that the named one is nested in.
func (s nameSet) hasAround(name string) bool {
	for at := range name {
		if name[at] == '.' && s.has(name[:at]) {
			return true
		}
	}
	return false
}

// ownColumns returns the columns that any of the files holds itself.
func ownColumns(files []source.File) nameSet {
	own := nameSet{}
	for _, group := range groupByLayout(files) {
		own.add(group.Layout.OwnColumns())
	}
	return own
}

// folderKey is a key of the files' folders, and whether they give it more than one value.
type folderKey struct {
	name, firstValue string
	varies           bool
}

// folderKeys lists the keys in the order in which they first come.
func folderKeys(files []source.File) []*folderKey {
	var keys []*folderKey
	byName := map[string]*folderKey{}
	for _, file := range files {
		for i, name := range file.Layout.FolderKeys() {
			folded := source.FoldName(name)
			if byName[folded] == nil {
				byName[folded] = &folderKey{name: name, firstValue: file.FolderValues[i]}
				keys = append(keys, byName[folded])
			}
			if key := byName[folded]; key.firstValue != file.FolderValues[i] {
				key.varies = true
			}
		}
	}
	return keys
}

// settleFolders leaves the files only the folder columns that matter, and makes those null where a path lacks them.
//
// In training a key with a single value says nothing about the rows. It is more likely a folder above the data, as in
// /runs/lr=0.1/train.csv, so it is dropped: neither scoring nor a job whose data has moved will need it.
func settleFolders(files []source.File, roles Roles, enc *Encoding) {
	keys := folderKeys(files)
	if len(keys) == 0 {
		return
	}
	required := setOf(append(roles.LabelColumns(), roles.Weight)...)
	wanted := setOf(slices.Concat(roles.Ignore, roles.Categorical, roles.Numeric, roles.Lists, roles.IDColumns())...)
	if enc == nil {
		for name := range ownColumns(files) {
			wanted[name] = true
		}
	} else {
		for _, c := range enc.Columns {
			wanted[source.FoldName(c.Name)] = true
			if c.Role == RoleLabel || c.Role == RoleWeight {
				required[source.FoldName(c.Name)] = true
			}
		}
	}
	keys = slices.DeleteFunc(keys, func(key *folderKey) bool {
		return !required.has(key.name) && !wanted.has(key.name) && (enc != nil || !key.varies)
	})
	selections := map[*source.Layout]folderSelection{}
	for i, file := range files {
		selection, known := selections[file.Layout]
		if !known {
			selection = selectFolders(file.Layout, keys, required)
			selections[file.Layout] = selection
		}
		files[i].Layout, files[i].FolderValues = selection.layout, selection.values(file.FolderValues)
	}
}

// folderSelection is a layout with other folder columns. from has the old place of each, or -1 for one that is null.
type folderSelection struct {
	layout *source.Layout
	from   []int
}

func selectFolders(old *source.Layout, keys []*folderKey, required nameSet) folderSelection {
	s := folderSelection{layout: new(*old)}
	s.layout.Columns = slices.Clone(old.OwnColumns())
	own := setOf(old.OwnColumns()...)
	for _, key := range keys {
		from := slices.IndexFunc(old.FolderKeys(), setOf(key.name).has)
		// A file without the label or the weight must be refused as such, and not row by row.
		if own.has(key.name) || from < 0 && required.has(key.name) {
			continue
		}
		s.layout.Columns = append(s.layout.Columns, key.name)
		s.from = append(s.from, from)
	}
	s.layout.FolderColumns = len(s.from)
	return s
}

func (s folderSelection) values(old []string) (values []string) {
	for _, from := range s.from {
		value := ""
		if from >= 0 {
			value = old[from]
		}
		values = append(values, value)
	}
	return values
}

// checkSparseFolders refuses to make a folder's name the label or a feature of sparse data or images.
func checkSparseFolders(file source.File, roles Roles) error {
	if shapeOf(file.Layout) == "" {
		return nil
	}
	keys := setOf(file.Layout.FolderKeys()...)
	options := []string{"label", "categorical", "numeric", "lists"}
	for i, names := range [][]string{roles.LabelColumns(), roles.Categorical, roles.Numeric, roles.Lists} {
		if at := slices.IndexFunc(names, keys.has); at >= 0 {
			const problem = "%s is a folder's name, and %s data takes its label and features from its files"
			return source.BadOption(options[i], fmt.Sprintf(problem, source.Show(names[at]), file.Layout.Format))
		}
	}
	return nil
}

// markFolders records which columns come from folders alone.
func (l *Learner) markFolders(files []source.File) {
	own := ownColumns(files)
	for i := range l.enc.Columns {
		c := &l.enc.Columns[i]
		c.Folder = !own.has(c.Name)
		if c.Folder && c.Role == RoleFeature && l.shape != "" {
			c.Role, c.Note = RoleIgnored, noteFolderOfSparse
		}
	}
}
