package jobdir

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/storage"
)

// StatusVersion is the format version of status.json.
const StatusVersion = 1

const (
	// maxStatusBytes is far more than the status of the largest cluster or sweep.
	maxStatusBytes = 64 << 20
	// recordHead begins a record of any version.
	recordHead = "muster record "
	claims     = "records/claim-"
)

var (
	// subfolders are those that a job writes into.
	subfolders = []string{"records", "checkpoints", "logs", "history", "tensorboard", "model", "trials", "versions"}
	// harmless names have a random part, so no run writes over another's.
	harmless = regexp.MustCompile(draftPattern + `|^` + storage.Probe)
	// A start that fails leaves these beside its status, before the folder has a job.
	leftByAStart = regexp.MustCompile(`^(` + logPattern + `|local-secret|stop|scale)$`)
)

// CheckUsable refuses a folder in which a job would have to change a file that it did not write. It only reads.
//
// In a folder that holds a job, the files with Muster's names are that job's. In any other they are somebody
// else's, even a model that Muster wrote: that one is the result of a job which this one would not resume.
func CheckUsable(ctx context.Context, location string) error {
	store := storage.Open(location)
	status, err := inspectStatus(ctx, store, location)
	if err != nil {
		return err
	}
	if status == foreignStatus {
		return inTheWay(location, StatusFile)
	}
	if held, err := holdsJob(ctx, store); held || err != nil {
		return err
	}
	names, err := reservedNames(ctx, store, location)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return harmless.MatchString(name) || status == ownStatus && leftByAStart.MatchString(name)
	})
	if status == unreadableStatus {
		names = append(names, StatusFile)
	}
	if len(names) == 0 {
		return nil
	}
	// Another coordinator may have begun the job since the first look.
	if held, err := holdsJob(ctx, store); held || err != nil {
		return err
	}
	return inTheWay(location, names[0])
}

// Used reports whether a job has used a folder, even one that failed before it had a record.
func Used(ctx context.Context, location string) (bool, error) {
	store := storage.Open(location)
	if held, err := holdsJob(ctx, store); held || err != nil {
		return held, err
	}
	status, err := inspectStatus(ctx, store, location)
	if status == ownStatus {
		return true, nil
	}
	return false, err
}

func inTheWay(location, name string) error {
	return setting.Invalid(
		"--out: %s is in the way: the job needs that name, and did not write what is there. Move it, or use another folder",
		storage.Join(location, name))
}

// holdsJob reports whether a folder has a job. A claim also counts, so that a damaged job record is reported as damage.
func holdsJob(ctx context.Context, store storage.Store) (bool, error) {
	record, found, err := readHead(ctx, store, JobRecord, int64(len(recordHead)))
	if err != nil || found && bytes.HasPrefix(record, []byte(recordHead)) {
		return found, err
	}
	names, err := List(ctx, store, "records")
	return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, claims) && !harmless.MatchString(name) }), err
}

type statusKind int

const (
	noStatus statusKind = iota
	ownStatus
	foreignStatus
	// unreadableStatus is not JSON. A power cut can leave a job's own status so.
	unreadableStatus
)

func inspectStatus(ctx context.Context, store storage.Store, location string) (statusKind, error) {
	content, found, err := readHead(ctx, store, StatusFile, maxStatusBytes)
	if !found || err != nil {
		return noStatus, err
	}
	if !json.Valid(content) {
		return unreadableStatus, nil
	}
	var s struct {
		Version int
		State   string
		Updated time.Time
		Host    *string
	}
	if json.Unmarshal(content, &s) != nil || s.Version == 0 || s.State == "" || s.Updated.IsZero() || s.Host == nil {
		return foreignStatus, nil
	}
	if s.Version != StatusVersion {
		return ownStatus, fault.Because(fault.UnknownVersion, codes.FailedPrecondition,
			"%s has format version %d, and this build reads version %d: use the build that wrote it",
			storage.Join(location, StatusFile), s.Version, StatusVersion)
	}
	return ownStatus, nil
}

// readHead returns a file's first bytes. A name that leads to no file, such as a folder's, is not found.
func readHead(ctx context.Context, store storage.Store, name string, limit int64) (head []byte, found bool, err error) {
	if dir, local := store.(storage.Dir); local {
		// Opening a pipe would wait for its writer.
		if info, err := os.Stat(storage.Join(string(dir), name)); err != nil || !info.Mode().IsRegular() {
			return nil, false, nil
		}
	}
	file, err := store.Open(ctx, name, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	defer file.Close()
	head, err = io.ReadAll(io.LimitReader(file, limit))
	return head, err == nil, err
}

// reservedNames lists what is in the folder under a name that a job needs, a readable status aside.
// The lock file is not listed: a job only opens it, so any file can serve as the lock.
func reservedNames(ctx context.Context, store storage.Store, location string) (names []string, err error) {
	if !storage.Remote(location) {
		names = wrongType(location)
	}
	for _, name := range []string{JobFileCopy, SecretFile, StopFile, ScaleFile} {
		_, found, err := readHead(ctx, store, name, 0)
		if err != nil {
			return nil, err
		}
		if found {
			names = append(names, name)
		}
	}
	for _, subfolder := range subfolders {
		files, err := List(ctx, store, subfolder)
		if err != nil {
			return nil, err
		}
		names = append(names, files...)
	}
	return names, nil
}

// wrongType lists each folder or link that is where a job would put a file. It also lists a file that is where the model's folder must
// go, which the job would otherwise find only at its end.
func wrongType(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case Written(name) && !entry.Type().IsRegular() && !strings.HasPrefix(name, "."):
			names = append(names, name)
		case name == "model":
			// A link to a folder on another volume serves as well as a folder.
			if info, err := os.Stat(storage.Join(dir, name)); err != nil || !info.IsDir() {
				names = append(names, name)
			}
		}
	}
	return names
}
