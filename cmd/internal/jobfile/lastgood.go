package jobfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const (
	lastGoodFile  = "job-file.json"
	recordVersion = 1
)

// lastGood is the copy of the job file that is in force, kept in the job's folder.
type lastGood struct {
	Version int    `json:"version"`
	Path    string `json:"path"`
	// Run tells one local cluster from the next. It is empty for a coordinator with no supervisor.
	Run  string `json:"run,omitempty"`
	Text string `json:"text"`
}

// signpost lies beside a job file that names its own folder. It leads there when the file no longer does.
type signpost struct {
	Version int    `json:"version"`
	Out     string `json:"out"`
}

func (src Source) signpostPath() string {
	return filepath.Join(filepath.Dir(src.Path), "."+filepath.Base(src.Path)+".out")
}

// readRecord reports whether path holds a whole record of a version that this build reads.
func readRecord[T lastGood | signpost](path string) (record T, ok bool) {
	var header struct{ Version int }
	data, err := os.ReadFile(path)
	ok = err == nil && json.Unmarshal(data, &header) == nil && header.Version == recordVersion && json.Unmarshal(data, &record) == nil
	return record, ok
}

func writeRecord[T lastGood | signpost](path string, record T) error {
	if old, ok := readRecord[T](path); ok && old == record {
		return nil
	}
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	draft, err := os.Create(fmt.Sprintf("%s.%d", path, os.Getpid()))
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(append(data, '\n'))
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
