package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/muster/muster/internal/storage"
)

// holdsDeleting ends each problem that lasts only as long as its file's entry is withheld.
const holdsDeleting = ". Meanwhile it holds back deletable_before, unless it is moved away"

const (
	lateTime = "its modification time is more than follow.late, %v, behind the newest file's. " +
		"To have it count, touch it, and do not copy it"
	lateFolder = "its folder's date is more than follow.late, %v, behind the newest folder's. " +
		"To have it count, resume with a larger follow.late and touch it"
)

// nameLate reports a late file for a cause, unless its entry shows that this has been done.
func (s *Source) nameLate(d *draft, f *file, e entry, cause string) {
	if e.State == late && !e.Vacated {
		return
	}
	d.Totals.Late++
	cause = fmt.Sprintf(cause, s.config.Options.Late)
	d.Problems = append(d.Problems, f.Path+": the file is late, and does not count: "+cause+holdsDeleting)
}

// reviseProblems takes back what was said of a file that counts again, or says it under the file's new name.
// It is called before the entry is set.
func (c *cursor) reviseProblems(e entry) {
	about := func(path string) func(string) bool {
		return func(problem string) bool {
			return strings.HasPrefix(problem, path+": ") && strings.HasSuffix(problem, holdsDeleting)
		}
	}
	if !e.State.withheld() && !e.Vacated {
		c.problems = slices.DeleteFunc(c.problems, about(e.Path))
	}
	if was, known := c.byID[e.Version.ID]; known && !strings.Contains(e.Path, "\x00") {
		if i := slices.IndexFunc(c.problems, about(was)); i >= 0 && e.State.withheld() {
			c.problems[i] = e.Path + c.problems[i][len(was):]
		} else if i >= 0 {
			c.problems = slices.Delete(c.problems, i, i+1)
		}
	}
}

// describeChange names a file that does not begin with what was taken.
func describeChange(t *taking) string {
	const changed = ": the file has changed other than by growing"
	if t.was.Version.ID != t.file.ID {
		return t.file.Path + changed + ": it has replaced one that was taken, and may repeat that one's rows, so its own do not count. " +
			"If they are all new, copy it to a new name and delete it" + holdsDeleting
	}
	return t.file.Path + changed + ". What was taken of it counts once, and nothing more does; write new rows to a new file" + holdsDeleting
}

// describeTrouble says why a file cannot be taken, and what follows from that.
func (s *Source) describeTrouble(f *file, err error) string {
	const holds = "holds back deletable_before for up to follow.late"
	if !f.unfit {
		return fmt.Sprintf("%v. It %s, %v", err, holds, s.config.Options.Late)
	}
	const remedy = "mend it, or move it away if it is not data"
	return fmt.Sprintf("%v. The file is left out, and %s, %v: "+remedy, err, holds, s.config.Options.Late)
}

// describeEmpty tells of a wait for the first file. A folder that is not there may be mistyped.
func describeEmpty(paths []string) string {
	for _, path := range paths {
		if storage.Remote(path) {
			continue
		}
		if wildcard := strings.IndexAny(path, "*?["); wildcard >= 0 {
			path = path[:strings.LastIndexByte(path[:wildcard], '/')+1]
		}
		if _, err := os.Stat(path); path != "" && errors.Is(err, fs.ErrNotExist) {
			return "warning: " + path + " does not exist; waiting for files all the same"
		}
	}
	return "waiting for files: there are none yet in " + strings.Join(paths, ", ")
}
