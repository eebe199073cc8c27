package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

var errJSONDocument = errors.New("the file is a JSON document, not JSON Lines; write it with one object, for one row, on each line")

var (
	jsonLineStart     = regexp.MustCompile(`^\{\s*["'}]`)
	jsonArrayStart    = regexp.MustCompile(`^\s*\[\s*\{\s*"`)
	jsonDocumentStart = regexp.MustCompile(`^\s*(\{\s*"|\[)`)
)

func looksLikeJSONLine(line []byte) bool {
	return jsonLineStart.Match(line) && line[len(line)-1] == '}'
}

// isJSONArray reports whether a file starts with an array of objects.
func isJSONArray(head []byte) bool { return jsonArrayStart.Match(head) }

// isJSONDocument reports whether a file that is not JSON Lines is JSON. A table's first cell may be a list, but more cells follow it.
func isJSONDocument(head []byte) bool {
	start := jsonDocumentStart.Find(head)
	if start == nil || !bytes.HasSuffix(start, []byte("[")) {
		return start != nil
	}
	decoder := jsontext.NewDecoder(bytes.NewReader(head), jsonOptions...)
	if err := decoder.SkipValue(); err != nil {
		return errors.Is(err, io.ErrUnexpectedEOF)
	}
	rest, _, _ := bytes.Cut(head[decoder.InputOffset():], []byte("\n"))
	return len(Trim(rest)) == 0
}

// jsonSeen is a set of what a key's values have been.
type jsonSeen uint8

const (
	seenString jsonSeen = 1 << iota
	seenBoolean
	seenInteger
	seenFloat
	seenList

	seenNumber = seenInteger | seenFloat
)

func (s jsonSeen) columnType() Type {
	kinds := map[jsonSeen]Kind{
		0: Null, seenString: String, seenBoolean: Boolean, seenInteger: Integer, seenFloat: Float, seenNumber: Float,
	}
	// Any other mixture, such as numbers and "NA", is judged as text is.
	return Type{Kind: kinds[s&^seenList], List: s&seenList != 0}
}

// jsonKeys collects the columns of a file, in the order in which they first appear.
type jsonKeys struct {
	names []string
	seen  []jsonSeen
	index map[string]int
	// changed has what the current line has changed, so that a bad line can be taken back.
	changed []jsonChange
	// short has the first strings that are short enough to be dates, while noteDates is set.
	short     []string
	noteDates bool
}

type jsonChange struct {
	column int
	was    jsonSeen
}

func (k *jsonKeys) note(v jsonValue) error {
	i, known := k.index[string(v.column)]
	if !known {
		if len(k.names) == MaxColumns {
			return fmt.Errorf("%w, at the key %s; write an object that has many different keys as an array", errTooWide, Quote(v.column))
		}
		i = len(k.names)
		k.names, k.seen = append(k.names, string(v.column)), append(k.seen, 0)
		k.index[k.names[i]] = i
	}
	now := k.seen[i]
	switch {
	case v.kind == '"':
		now |= seenString
	case v.kind == 't', v.kind == 'f':
		now |= seenBoolean
	case v.kind == '0' && AllDigits(bytes.TrimPrefix(v.text, []byte("-"))):
		now |= seenInteger
	case v.kind == '0':
		now |= seenFloat
	}
	if k.noteDates && v.kind == '"' && !v.item && len(v.text) <= longestDate && len(k.short) < headLines*MaxColumns {
		k.short = append(k.short, string(v.text))
	}
	if v.item {
		now |= seenList
	}
	if now != k.seen[i] {
		k.changed, k.seen[i] = append(k.changed, jsonChange{i, k.seen[i]}), now
	}
	return nil
}

// noteLine notes the keys of a line. If the line is bad, it notes none.
func (k *jsonKeys) noteLine(walker *jsonWalker, line []byte) error {
	before := len(k.names)
	k.changed = k.changed[:0]
	err := walker.walk(line, k.note)
	if err != nil {
		for _, c := range slices.Backward(k.changed) {
			k.seen[c.column] = c.was
		}
		for _, name := range k.names[before:] {
			delete(k.index, name)
		}
		k.names, k.seen = k.names[:before], k.seen[:before]
	}
	return err
}

// describeJSON reads the whole file for its keys and their types, as any line may bring a new one.
func describeJSON(ctx context.Context, file *File, stated Dialect) error {
	in, err := Open(ctx, *file)
	if err != nil {
		return err
	}
	defer in.Close()
	var (
		p        Parser
		r        Record
		walker   jsonWalker
		lines    int64
		firstBad error
	)
	keys := jsonKeys{index: map[string]int{}}
	for p.Reset(*file, in); ; lines++ {
		line, err := p.nextJSONLine(&r)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return atRecord(&r, err)
		}
		keys.noteDates = lines < sniffRows
		if err := keys.noteLine(&walker, line); errors.Is(err, errTooWide) {
			return atRecord(&r, err)
		} else if err != nil && firstBad == nil {
			firstBad = atRecord(&r, err)
		}
	}
	switch {
	case len(keys.names) == 0 && firstBad != nil:
		return fmt.Errorf("no line is a JSON object with keys; %w", firstBad)
	case len(keys.names) == 0:
		return errors.New("no line is a JSON object with keys")
	case lines == 1 && stated.Format == "" && !keys.areOfOneRow(stated.Expected):
		return fmt.Errorf("%w, or set data.format to jsonl if it is a single row", errJSONDocument)
	}
	keys.describe(file.Layout, stated.Expected)
	return nil
}

// describe gives a layout the columns that were noted, and the order of their dates.
func (k *jsonKeys) describe(layout *Layout, expected []string) {
	layout.Columns, layout.Types = k.columns(expected)
	if layout.Dates == UnknownOrder {
		found := table{rows: []sniffed{{cells: k.short}}}.findOrders()
		layout.Dates, layout.DottedDates = found.Plain, found.Dotted
	}
}

// areOfOneRow tells a file with a single row from a document on one line, which has its rows within arrays or objects.
func (k *jsonKeys) areOfOneRow(expected []string) bool {
	folded := foldNames(expected)
	for i, name := range k.names {
		if k.seen[i]&seenList == 0 && (folded[FoldName(name)] || !strings.Contains(name, ".")) {
			return true
		}
	}
	return false
}

// The keys of a vector as Spark writes it. A dense one has only a type and values.
const vectorType, vectorSize, vectorIndices, vectorValues = ".type", ".size", ".indices", ".values"

// columns returns a column for each key, but one for all the keys of a sparse vector or a map, and none for an object that is
// sometimes null.
func (k *jsonKeys) columns(expected []string) (names []string, types []Type) {
	folded := foldNames(expected)
	objects := map[string]bool{}
	for _, name := range k.names {
		for at := range name {
			if name[at] == '.' {
				objects[name[:at]] = true
			}
		}
	}
	maps, added := k.findMaps(folded), map[string]bool{}
	for i, name := range k.names {
		if outer, inMap := mapAround(maps, name); inMap {
			if !added[outer] {
				names, types, added[outer] = append(names, outer), append(types, jsonMap), true
			}
			continue
		}
		at := max(strings.LastIndexByte(name, '.'), 0)
		outer, key := name[:at], name[at:]
		vector := k.isVector(outer, folded[FoldName(outer)])
		switch {
		case vector && key == vectorValues:
			names, types = append(names, outer), append(types, Type{Kind: Integer, Map: true})
		case vector && (key == vectorType || key == vectorSize || key == vectorIndices):
		case objects[name] && k.seen[i]&^seenList == 0:
		default:
			names, types = append(names, name), append(types, k.seen[i].columnType())
		}
	}
	return names, types
}

// seenOf is empty for a key that no line has.
func (k *jsonKeys) seenOf(name string) jsonSeen {
	if i, known := k.index[name]; known {
		return k.seen[i]
	}
	return 0
}

// isVector reports whether an object is a sparse vector. If it is expected as one column, a dense one counts too.
func (k *jsonKeys) isVector(object string, expected bool) bool {
	seen := func(key string) jsonSeen { return k.seenOf(object + key) }
	sparse := seen(vectorSize) == seenInteger && seen(vectorIndices)&^seenInteger == seenList
	dense := expected && seen(vectorType) == seenInteger
	return (sparse || dense) && seen(vectorValues)&^seenNumber == seenList && seen("")&^seenList == 0
}
