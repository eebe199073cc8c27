package versions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/jobdir"
)

const (
	// Folder is the subfolder of a job's folder that holds its versions.
	Folder = "versions"

	formatVersion    = 1
	maxManifestBytes = 16 << 20
)

var (
	// ErrDamaged says that a file is not as it was written.
	ErrDamaged = errors.New("it is damaged")

	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	manifestName = regexp.MustCompile(`^` + Folder + `/(\d{12})\.json$`)
)

// Error is a failure to read a file of a version.
type Error struct {
	// Path is the file's name within the job's folder.
	Path string
	Err  error
}

func (e *Error) Error() string {
	if errors.Is(e.Err, fs.ErrNotExist) {
		return e.Path + " is missing"
	}
	return e.Path + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// Unsound reports whether an error says that a file is damaged or missing. After any other the version may still be sound.
func Unsound(err error) bool { return errors.Is(err, ErrDamaged) || errors.Is(err, fs.ErrNotExist) }

// Manifest describes one published state of a job's weights.
type Manifest struct {
	// Number counts from 1, and rises for the life of the job's folder, through rollbacks too.
	Number int64 `json:"number"`
	// Chain is the number of the version that began its chain. That one has no changes, and each other has those since Number-1.
	Chain int64 `json:"chain"`
	// Since is the last version whose changes need not be applied to Full. No file of the versions up to it is needed to open this one.
	Since int64 `json:"since"`
	// Job tells this job's versions from those of an earlier job in the same folder.
	Job string `json:"job"`
	// Cut names the attempt that made this version, and Parent that of the version before it in the chain.
	Cut    string `json:"cut"`
	Parent string `json:"parent,omitempty"`
	// At is when it was cut, and Examples is how many had been counted before that.
	At       time.Time `json:"at"`
	Examples int64     `json:"examples"`

	// Attached are the program's own files, which say what the weights mean. They are the same throughout a chain.
	Attached []File `json:"attached"`
	Full     []File `json:"full"`
	Changes  []File `json:"changes,omitempty"`
}

// File describes a file in [Folder].
type File struct {
	Name   string `json:"file"`
	Bytes  int64  `json:"bytes"`
	CRC32C uint32 `json:"crc32c"`
	// Rows counts the rows of each variable in it. Zeros at the end are left out.
	Rows []int64 `json:"rows,omitempty"`
}

// Path returns the file's name within the job's folder.
func (f File) Path() string { return Folder + "/" + f.Name }

// RowsOf counts a variable's rows in the file.
func (f File) RowsOf(variable int) int64 {
	if variable >= len(f.Rows) {
		return 0
	}
	return f.Rows[variable]
}

// Attach describes a file of the program's own.
func Attach(name string, content []byte) File {
	return File{Name: name, Bytes: int64(len(content)), CRC32C: crc32.Checksum(content, castagnoli)}
}

// Bytes sums the sizes of some files.
func Bytes(files []File) (bytes int64) {
	for _, f := range files {
		bytes += f.Bytes
	}
	return bytes
}

// Follows reports whether m's changes apply to the weights of another version.
func (m *Manifest) Follows(before *Manifest) bool {
	return m.Job == before.Job && m.Chain == before.Chain && m.Number == before.Number+1 && m.Parent == before.Cut
}

// Files returns all those that the manifest lists.
func (m *Manifest) Files() []File { return slices.Concat(m.Attached, m.Full, m.Changes) }

// envelope is a manifest's file. The checksum is that of Manifest's text, as it stands there. That has the format's
// version, so damage cannot pass for a later format.
type envelope struct {
	CRC32C   uint32          `json:"crc32c"`
	Manifest json.RawMessage `json:"manifest"`
}

// Path returns the name of a version's manifest within the job's folder.
func Path(number int64) string { return fmt.Sprintf("%s/%012d.json", Folder, number) }

// Numbers returns the versions whose manifests are among the sorted names of a listing.
func Numbers(names []string) (numbers []int64) {
	for _, name := range names {
		if match := manifestName.FindStringSubmatch(name); match != nil {
			number, _ := strconv.ParseInt(match[1], 10, 64)
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// List returns the numbers of the versions in a job's folder, in rising order.
func List(ctx context.Context, store storage.Store) ([]int64, error) {
	names, err := store.List(ctx, Folder)
	return Numbers(names), err
}

// Commit creates a manifest. If its number is taken, it returns fs.ErrExist.
func Commit(ctx context.Context, store storage.Store, m *Manifest) error {
	text, err := json.Marshal(struct {
		Version int `json:"version"`
		*Manifest
	}{formatVersion, m})
	if err != nil {
		return err
	}
	content, err := json.Marshal(envelope{crc32.Checksum(text, castagnoli), text})
	if err != nil {
		return err
	}
	return store.Create(ctx, Path(m.Number), append(content, '\n'))
}

// Read returns a version's manifest. One that has not been committed, or has been pruned, gives fs.ErrNotExist.
func Read(ctx context.Context, store storage.Store, number int64) (*Manifest, error) {
	m, err := read(ctx, store, number)
	if err != nil {
		return nil, &Error{Path(number), err}
	}
	return m, nil
}

func read(ctx context.Context, store storage.Store, number int64) (*Manifest, error) {
	file, err := store.Open(ctx, Path(number), 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxManifestBytes))
	if err != nil {
		return nil, err
	}
	return decode(content, number)
}

func decode(content []byte, number int64) (*Manifest, error) {
	var e envelope
	if err := json.Unmarshal(content, &e); err != nil || crc32.Checksum(e.Manifest, castagnoli) != e.CRC32C {
		return nil, damaged("its checksum does not match")
	}
	// The format comes first, as another one may have other types.
	var head struct{ Version int }
	if err := json.Unmarshal(e.Manifest, &head); err != nil {
		return nil, damaged("it is not a manifest")
	}
	if head.Version != formatVersion {
		return nil, fmt.Errorf("it has format version %d, and this build reads version %d", head.Version, formatVersion)
	}
	m := &Manifest{}
	if err := json.Unmarshal(e.Manifest, m); err != nil {
		return nil, damaged("%v", err)
	}
	if m.Number != number || m.Chain < 1 || m.Since < m.Chain || m.Since > m.Number || m.Since == m.Number && m.Chain != m.Number {
		return nil, damaged("its numbers do not fit its name")
	}
	for _, f := range m.Files() {
		impossible := func(rows int64) bool { return rows < 0 || rows > f.Bytes/keyBytes }
		if !jobdir.Written(f.Path()) || f.Bytes < 0 || slices.ContainsFunc(f.Rows, impossible) {
			return nil, damaged("it lists %.80q, with a name or size that no version's file has", f.Name)
		}
	}
	return m, nil
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}
