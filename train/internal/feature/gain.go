package feature

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/train/internal/source"
)

// Gain is what the data of a warm start may add to the earlier model's encoding.
//
// A column that the encoding lacks is judged as it would be for a new model, and so is one that was ignored for having no values.
// Any other that it ignores was left out on purpose, and comes back only if the user states how to read it.
type Gain struct {
	earlier *Encoding
	roles   Roles
	// columns are those of the data, as a [Learner] numbers them. The next two fields have an entry for each.
	columns []string
	// known has the column's index in the earlier encoding, or notInModel.
	known  []int
	judged []bool
}

// ReconcileToGain is [Reconcile] for files in which a [Gain] looks for columns. It refuses none, as the encoding is not yet known.
func ReconcileToGain(files []source.File, roles Roles, enc *Encoding) {
	for _, key := range folderKeys(files) {
		if key.varies {
			roles.Categorical = append(slices.Clip(roles.Categorical), key.name)
		}
	}
	settleFolders(files, roles, enc)
	// A new column may have begun in the middle of the day.
	markPartial(files, groupByLayout(files), func(string) bool { return true })
}

// Gain returns what some files may add, or nil if that is nothing.
func (e *Encoding) Gain(roles Roles, files []source.File) *Gain {
	columns, unnamed := allColumns(files)
	shape, _ := e.Shape()
	layout := &source.Layout{Columns: columns}
	byPosition := e.Unnamed || unnamed
	if byPosition {
		layout = files[0].Layout
	}
	cells := e.cellsIn(layout)
	// Files that do not fit the encoding are refused when they are read.
	if shape != shapeOf(files[0].Layout) || cells == nil || !slices.Equal(layout.Columns, columns) {
		return nil
	}
	g := &Gain{earlier: e, roles: roles, columns: columns, known: slices.Repeat([]int{notInModel}, len(columns))}
	for column, cell := range cells {
		if cell >= 0 {
			g.known[cell] = column
		}
	}
	if slices.ContainsFunc(e.Heads(), func(h Head) bool { return cells[h.Column] < 0 }) {
		return nil
	}
	ignored, stated := g.named(roles.Ignore), g.named(roles.Categorical, roles.Numeric, roles.Lists, g.sharers())
	if time, err := g.find(roles.Time); roles.Time != "" && err == nil && e.Task == Retrieval && !stated[time] {
		ignored[time] = true
	}
	// Only a scan shows whether libffm data has new fields.
	changes := shape == source.LibFFM
	g.judged = make([]bool, len(columns))
	for i, column := range g.known {
		switch {
		case shape != "":
		case column == notInModel:
			g.judged[i] = !byPosition && !ignored[i]
			changes = changes || !byPosition
		case e.Columns[column].Role == RoleIgnored && !ignored[i] && (e.Columns[column].Empty || stated[i]):
			g.judged[i], changes = true, true
		}
	}
	if !changes {
		return nil
	}
	return g
}

func (g *Gain) find(name string) (int, error) { return findColumn(g.columns, name) }

// named marks the columns that some options name. A name that is no column's is refused later, by [Encoding.CheckRoles].
func (g *Gain) named(options ...[]string) map[int]bool {
	named := map[int]bool{}
	for _, name := range slices.Concat(options...) {
		if i, err := g.find(name); err == nil {
			named[i] = true
		}
	}
	return named
}

// nameOf returns what an option would call a column of the data.
func (g *Gain) nameOf(column int) string {
	if found, err := g.find(g.columns[column]); err == nil && found == column {
		return g.columns[column]
	}
	return strconv.Itoa(column + 1)
}

// sharers names the first column of each pair in data.shares.
func (g *Gain) sharers() (names []string) {
	for _, pair := range g.roles.Shares {
		if sharer, _, err := findPair(pair, g.find); err == nil {
			names = append(names, g.nameOf(sharer))
		}
	}
	return names
}

// Roles returns the roles of the [Learner] that judges the columns. It has the earlier model's labels, and of the user's other
// statements about columns only those about the ones to judge.
func (g *Gain) Roles() Roles {
	e, r := g.earlier, g.roles
	name := func(column int) string {
		if i := slices.Index(g.known, column); column >= 0 && i >= 0 {
			return g.nameOf(i)
		}
		return ""
	}
	r.Label, r.Labels, r.Task, r.Positive, r.Weight, r.Group, r.Time, r.Ignore = "", nil, "", "", "", "", "", nil
	r.User, r.Item = name(e.entityColumn(EntityUser)), name(e.entityColumn(EntityItem))
	r.Missing, r.Buckets = e.Missing, cmp.Or(e.Buckets, r.Buckets)
	switch e.Task {
	case Retrieval:
		r.Task = string(Retrieval)
	case MultiLabel:
		for _, head := range e.Labels {
			r.Labels = append(r.Labels, name(head.Column))
		}
	default:
		r.Label = name(e.target())
	}
	isSettled := func(name string) bool {
		i, err := g.find(name)
		return err != nil || !g.judged[i]
	}
	for _, option := range []*[]string{&r.Categorical, &r.Numeric, &r.Lists} {
		*option = slices.DeleteFunc(slices.Clone(*option), isSettled)
	}
	r.Shares = slices.DeleteFunc(slices.Clone(r.Shares), func(pair string) bool {
		sharer, _, err := findPair(pair, g.find)
		return err != nil || !g.judged[sharer]
	})
	return r
}

// Finish returns the earlier encoding with the columns that it gains. The learner has the gain's Roles, and has seen the data.
// The earlier fields keep their keys.
func (g *Gain) Finish(l *Learner) (*Encoding, error) {
	if err := g.judge(l); err != nil {
		return nil, err
	}
	enc := *g.earlier
	places := g.mergeColumns(&enc, l.enc)
	for _, f := range l.enc.Fields {
		if f.Kind != Sparse {
			f.Column = places[f.Column]
		}
		if !slices.ContainsFunc(g.earlier.Fields, func(old Field) bool { return old.Name == f.Name }) {
			enc.Fields = append(enc.Fields, f)
		}
	}
	for _, v := range l.enc.Vectors {
		v.Column = places[v.Column]
		enc.Vectors = append(enc.Vectors, v)
	}
	if len(enc.Fields)+len(enc.Vectors) == len(g.earlier.Fields)+len(g.earlier.Vectors) {
		return &enc, nil
	}
	if err := g.share(l, &enc, places); err != nil {
		return nil, err
	}
	enc.leaveVersion1(g.earlier)
	if enc.hasBuckets() && !g.earlier.hasBuckets() {
		enc.Buckets = l.roles.Buckets
	}
	enc.sortFeatures()
	return &enc, enc.Validate()
}

// leaveVersion1 is for a changed copy of an earlier encoding. The release would not follow the new rules, so it must refuse the model.
func (e *Encoding) leaveVersion1(earlier *Encoding) {
	if e.Version != 1 || e.Sparse() {
		return
	}
	e.Version, e.Untyped = Version, true
	for _, field := range earlier.PairFields() {
		e.Pair = append(e.Pair, earlier.Fields[field].Name)
	}
}

// judge gives the learner's encoding the fields and vectors of the judged columns alone.
func (g *Gain) judge(l *Learner) error {
	e := g.earlier
	// The labels mean what they did, even if this data has only some of the classes.
	l.enc.Task, l.enc.Classes, l.enc.Rest = e.Task, e.Classes, e.Rest
	l.enc.TargetMean, l.enc.TargetDeviation = e.TargetMean, e.TargetDeviation
	for _, head := range e.Labels {
		head.Column = slices.Index(g.known, head.Column)
		l.enc.Labels = append(l.enc.Labels, head)
	}
	for i := range l.enc.Columns {
		if c := &l.enc.Columns[i]; c.Role == RoleFeature && !g.judged[i] && !l.isShared(i) {
			c.Role = RoleIgnored
		}
	}
	if err := l.checkTypes(); err != nil {
		return err
	}
	verdicts := l.decideAll()
	if err := l.decideShared(verdicts); err != nil {
		return err
	}
	taken := map[string]bool{}
	for _, f := range e.Fields {
		taken[f.Name] = true
	}
	for _, name := range e.Retired {
		taken[name] = true
	}
	for i, judged := range g.judged {
		if judged {
			l.adopt(i, verdicts[i], taken)
		}
	}
	l.addSparseFields()
	for i, judged := range g.judged {
		l.enc.Columns[i].OfItem = judged && l.describesItem(i)
	}
	return nil
}

// mergeColumns gives enc, a copy of the earlier encoding, the learned columns, and returns the index of each of the data's there.
// A new column follows the one that it follows in the data, because a file without a header is read in the encoding's order.
func (g *Gain) mergeColumns(enc, learned *Encoding) (places []int) {
	e := g.earlier
	following, last := map[int][]int{}, notInModel
	for i, column := range g.known {
		if column != notInModel {
			last = column
		} else if !e.Unnamed && !learned.Unnamed && !e.Sparse() {
			following[last] = append(following[last], i)
		}
	}
	enc.Columns, places = nil, make([]int, len(g.known))
	moved := make([]int, len(e.Columns))
	for column := notInModel; column < len(e.Columns); column++ {
		if column != notInModel {
			moved[column] = len(enc.Columns)
			enc.Columns = append(enc.Columns, e.Columns[column])
		}
		for _, i := range following[column] {
			places[i] = len(enc.Columns)
			enc.Columns = append(enc.Columns, learned.Columns[i])
		}
	}
	for i, column := range g.known {
		if column == notInModel {
			continue
		}
		places[i] = moved[column]
		if g.judged[i] {
			enc.Columns[places[i]] = learned.Columns[i]
			enc.Columns[places[i]].Name = e.Columns[column].Name
		}
	}
	enc.moveColumns(moved)
	return places
}

// moveColumns changes every index of a column, in slices that no other encoding shares.
func (e *Encoding) moveColumns(to []int) {
	e.Fields, e.Vectors, e.Labels = slices.Clone(e.Fields), slices.Clone(e.Vectors), slices.Clone(e.Labels)
	for i, f := range e.Fields {
		if f.Kind != Sparse {
			e.Fields[i].Column = to[f.Column]
		}
	}
	for i, v := range e.Vectors {
		e.Vectors[i].Column = to[v.Column]
	}
	for i, head := range e.Labels {
		e.Labels[i].Column = to[head.Column]
	}
}

// share gives each new field that shares a column's values the keys of that column's field, which may be an earlier one.
func (g *Gain) share(l *Learner, enc *Encoding, places []int) error {
	for column := range g.columns {
		ownerColumn, shares := l.owners[column]
		if !shares {
			continue
		}
		owner := enc.keyField(places[ownerColumn])
		if owner < 0 {
			return source.BadOption("shares", fmt.Sprintf("the saved model has no key for each value of column %s: "+
				"train a new model to change that", source.Show(g.columns[ownerColumn])))
		}
		f, of := &enc.Fields[enc.keyField(places[column])], enc.Fields[owner]
		f.Space, f.Numbers, f.Spelling = cmp.Or(of.Space, of.Name), of.Numbers, of.Spelling
	}
	return nil
}

// CheckPresent refuses files that lack some of the features, and says how to go on without those.
// They are not retired unasked, since a column that has vanished is more often a fault of the export.
func (e *Encoding) CheckPresent(files []source.File) error {
	columns, unnamed := allColumns(files)
	if shape, _ := e.Shape(); unnamed || e.Unnamed || shape != "" || !isNamedTable(files[0].Layout) {
		return nil
	}
	var absent []string
	for column, cell := range e.bindByName(columns) {
		if c := e.Columns[column]; cell < 0 && c.Role == RoleFeature {
			absent = append(absent, c.Name)
		}
	}
	// Some formats leave out a column that has no values, so binding decides whether these are needed.
	whole := files[0]
	whole.Layout = new(*whole.Layout)
	whole.Layout.Partial = false
	_, err := e.bind(whole, false)
	if absent == nil || err == nil {
		return nil
	}
	return fmt.Errorf("%w. To go on without a column of the earlier model, retire it: --ignore %s", err, strings.Join(absent, ","))
}

// featuresBeyond names the columns that are features of e, and not of another encoding.
func (e *Encoding) featuresBeyond(other *Encoding) (names []string) {
	others := nameSet{}
	for _, c := range other.Columns {
		if c.Role == RoleFeature {
			others.add([]string{c.Name})
		}
	}
	for _, c := range e.Columns {
		if c.Role == RoleFeature && !others.has(c.Name) {
			names = append(names, c.Name)
		}
	}
	return names
}

// AddsTo reports whether an encoding has columns or sparse fields that an earlier one lacks.
func (e *Encoding) AddsTo(earlier *Encoding) bool {
	return e.featuresBeyond(earlier) != nil || len(e.Fields) > len(earlier.Fields)
}

// SameFeatures reports whether two encodings give a network the same inputs.
func (e *Encoding) SameFeatures(other *Encoding) bool {
	sameField := func(a, b Field) bool { return a.Name == b.Name }
	sameVector := func(a, b Vector) bool { return e.Columns[a.Column].Name == other.Columns[b.Column].Name }
	return slices.EqualFunc(e.Fields, other.Fields, sameField) && slices.EqualFunc(e.Vectors, other.Vectors, sameVector)
}

// Changes says, in a line for each, which columns an encoding has gained and retired since an earlier one.
func (e *Encoding) Changes(earlier *Encoding) (lines []string) {
	if added := e.featuresBeyond(earlier); added != nil {
		lines = append(lines, "added to the earlier model: "+listNames(added))
	}
	if retired := earlier.featuresBeyond(e); retired != nil {
		lines = append(lines, "retired from the earlier model: "+listNames(retired))
	}
	if added := len(e.Fields) - len(earlier.Fields); e.Sparse() && added > 0 {
		lines = append(lines, fmt.Sprintf("fields added to the earlier model: %d", added))
	}
	return lines
}
