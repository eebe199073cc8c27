package jobfile

import (
	"context"
	"encoding/json"
	"path/filepath"

	"github.com/muster/muster/internal/storage"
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

func (src Source) signpost() (folder, name string) {
	return filepath.Dir(src.Path), "." + filepath.Base(src.Path) + ".out"
}

// readRecord reports whether a folder holds a whole record of a version that this build reads.
func readRecord[T lastGood | signpost](folder, name string) (record T, ok bool) {
	var header struct{ Version int }
	ctx, cancel := storage.Briefly(context.Background())
	defer cancel()
	data, err := storage.Read(ctx, storage.Open(folder), name)
	ok = err == nil && json.Unmarshal(data, &header) == nil && header.Version == recordVersion && json.Unmarshal(data, &record) == nil
	return record, ok
}

func writeRecord[T lastGood | signpost](folder, name string, record T) error {
	if old, ok := readRecord[T](folder, name); ok && old == record {
		return nil
	}
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	ctx, cancel := storage.Briefly(context.Background())
	defer cancel()
	return storage.Write(ctx, storage.Open(folder), name, append(data, '\n'))
}
