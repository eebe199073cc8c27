//go:build linux

package files

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/internal/storage/find"
)

// modelFile is what a file should give.
type modelFile struct {
	name, text string
	packed     bool
	// half is the rest of a line that was begun.
	half string
	// spoiled says that it was changed, or that a coordinator began without its entry, so that no more of it need count.
	spoiled bool
}

// model does to a folder what users do, while the job takes any number of steps or none, and is restarted.
type model struct {
	*rig
	files       []*modelFile
	rows, names int
	// due has the rows that must have counted once the job has caught up.
	due []int
}

func (m *model) newName(t *rapid.T) string {
	m.names++
	return fmt.Sprintf("%s%x-%d.csv", rapid.SampledFrom([]string{"", "a/", "b/c/"}).Draw(t, "folder"), m.names*37%16, m.names)
}

// more returns some new rows of a file, as they are stored.
func (m *model) more(t *rapid.T, f *modelFile, top string) string {
	from := m.rows
	m.rows += rapid.IntRange(1, 12).Draw(t, "rows")
	if !f.spoiled {
		m.due = append(m.due, span(from, m.rows)...)
	}
	text := top + rows(from, m.rows)
	if f.packed {
		return gzipped(text)
	}
	return text
}

// pick returns a file, once the clock has moved on.
func (m *model) pick(t *rapid.T) *modelFile {
	if len(m.files) == 0 {
		t.Skip("there is no file")
	}
	m.tick()
	return m.files[rapid.IntRange(0, len(m.files)-1).Draw(t, "file")]
}

func (m *model) create(t *rapid.T, name string) {
	m.tick()
	f := &modelFile{name: name, packed: rapid.IntRange(0, 3).Draw(t, "packed") == 0}
	f.text = m.more(t, f, header)
	if rapid.Bool().Draw(t, "placed") {
		m.place(f.name, f.text)
	} else {
		m.write(f.name, f.text)
	}
	m.files = append(m.files, f)
}

func (m *model) grow(t *rapid.T, f *modelFile, halfway bool) {
	text := m.more(t, f, "")
	keep := len(text)
	if halfway {
		// Half a line lacks a cell, and half a gzip member its end.
		keep = strings.LastIndexByte(text, ',')
		if f.packed {
			keep = len(text) - 3
		}
	}
	m.append(f.name, f.half+text[:keep])
	f.text, f.half = f.text+f.half+text[:keep], text[keep:]
}

// calm finishes the files, and lets the job catch up.
func (m *model) calm() {
	for _, f := range m.files {
		if f.half != "" {
			m.append(f.name, f.half)
			f.text, f.half = f.text+f.half, ""
		}
	}
	m.settle()
}

// restart kills the coordinator, and changes files while there is none.
func (m *model) restart(t *rapid.T) {
	var forgotten []*modelFile
	isForgotten := func(f *modelFile) bool {
		_, known := m.source.cursor.entries[m.path(f.name)]
		return known && !m.source.cursor.recent[m.path(f.name)]
	}
	// A row that was appended to a forgotten file must be seen by the coordinator that still knows the file.
	if slices.ContainsFunc(m.files, isForgotten) {
		m.calm()
	}
	for _, f := range m.files {
		if isForgotten(f) {
			f.spoiled, forgotten = true, append(forgotten, f)
		}
	}
	if rapid.Bool().Draw(t, "compacts") {
		m.compact()
	}
	m.stop()
	for _, f := range forgotten {
		m.tick()
		switch rapid.IntRange(0, 9).Draw(t, "meanwhile") {
		case 0:
			m.touch(f.name)
		case 1:
			m.place(f.name, f.text)
		case 2:
			m.grow(t, f, false)
		case 3:
			m.remove(f)
		case 4:
			name := m.newName(t)
			m.rename(f.name, name)
			f.name = name
			if version, _ := find.Stat(m.path(name)); version.ID.Born != 0 && rapid.Bool().Draw(t, "touched too") {
				m.touch(name)
			}
		}
	}
	if rapid.Bool().Draw(t, "arrives") {
		m.create(t, m.newName(t))
	}
	m.rig.restart()
	if forgotten != nil {
		m.settle()
	}
}

func (m *model) remove(f *modelFile) {
	must(m.t, os.Remove(m.path(f.name)))
	m.files = slices.DeleteFunc(m.files, func(other *modelFile) bool { return other == f })
}

func (m *model) actions() map[string]func(*rapid.T) {
	create := func(t *rapid.T) { m.create(t, m.newName(t)) }
	// These need the job to have seen the file as it was.
	calmly := func(act func(*rapid.T, *modelFile)) func(*rapid.T) {
		return func(t *rapid.T) {
			m.calm()
			act(t, m.pick(t))
		}
	}
	return map[string]func(*rapid.T){
		"create": create, "create too": create, "restart": m.restart,
		"step":    func(*rapid.T) { m.step() },
		"settle":  func(*rapid.T) { m.settle() },
		"compact": func(*rapid.T) { m.compact() },
		"ask in vain": func(t *rapid.T) {
			_, err := m.source.poll(t.Context(), m.enc)
			must(t, err)
		},
		"append": func(t *rapid.T) { m.grow(t, m.pick(t), rapid.Bool().Draw(t, "halfway")) },
		"touch":  calmly(func(_ *rapid.T, f *modelFile) { m.touch(f.name) }),
		"copy":   calmly(func(_ *rapid.T, f *modelFile) { m.place(f.name, f.text) }),
		"delete": calmly(func(_ *rapid.T, f *modelFile) { m.remove(f) }),
		"rewrite": calmly(func(t *rapid.T, f *modelFile) {
			f.spoiled, f.packed, f.text = true, false, header+rows(0, m.rows)+"changed"+row(0)
			f.text = strings.Replace(f.text, "u0", "v0", 1)
			m.write(f.name, f.text)
		}),
		"rotate": calmly(func(t *rapid.T, f *modelFile) {
			old := f.name
			if rapid.Bool().Draw(t, "grows first") && !f.spoiled {
				m.grow(t, f, false)
			}
			f.name = m.newName(t)
			m.rename(old, f.name)
			if !f.spoiled && rapid.Bool().Draw(t, "is succeeded") {
				m.create(t, old)
			}
			if !m.source.cursor.recent[m.path(old)] {
				m.settle()
			}
		}),
	}
}

func TestEveryRowCountsOnceWhateverIsDoneToTheFolder(t *testing.T) {
	t.Parallel()
	enc, top := learn(t, numbered, header+rows(0, 200)), t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(top, "")
		must(t, err)
		m := &model{rig: rigIn(t, dir, enc, func(r *rig) {
			r.limits.rows, r.limits.recent = 5, rapid.SampledFrom([]int{2, 6, 1000}).Draw(t, "recent")
			r.limits.small = rapid.SampledFrom([]int64{40, 1 << 20}).Draw(t, "small")
			if rapid.Bool().Draw(t, "drops at once") {
				r.limits.grace, r.limits.departed = 0, 0
			}
		})}
		t.Repeat(m.actions())
		m.calm()
		counts := map[int]int{}
		for _, n := range m.got {
			counts[n]++
			if counts[n] > 1 {
				t.Fatalf("row %d has counted twice; the notes are %q", n, m.notes)
			}
		}
		if i := slices.IndexFunc(m.due, func(n int) bool { return counts[n] == 0 }); i >= 0 || m.bad > 0 {
			t.Fatalf("%d rows were bad, or row %v has not counted; the notes are %q", m.bad, m.due[max(i, 0):][:1], m.notes)
		}
		if status := m.status(); status.LagFiles != 0 {
			t.Fatalf("the status is %+v", status)
		}
	})
}
