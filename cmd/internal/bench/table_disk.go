package bench

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"
)

const (
	diskBlockMiB = 4
	// The disk's speed is taken on at most this much.
	diskMiB = 2048
)

// checkpointFiles returns the paths of each checkpoint's files, oldest first.
func checkpointFiles(folder string) (checkpoints [][]string, err error) {
	root := filepath.Join(folder, "checkpoints")
	entries, err := os.ReadDir(root)
	for _, entry := range entries {
		files, unlisted := os.ReadDir(filepath.Join(root, entry.Name()))
		var paths []string
		for _, file := range files {
			paths = append(paths, filepath.Join(root, entry.Name(), file.Name()))
		}
		checkpoints, err = append(checkpoints, paths), errors.Join(err, unlisted)
	}
	if err == nil && len(checkpoints) == 0 {
		err = errors.New("the job has no checkpoint")
	}
	return checkpoints, err
}

func newestCheckpointMiB(folder string) (mib float64, err error) {
	checkpoints, err := checkpointFiles(folder)
	if err != nil {
		return 0, err
	}
	for _, path := range checkpoints[len(checkpoints)-1] {
		info, err := os.Stat(path)
		if err != nil {
			return 0, err
		}
		mib += float64(info.Size()) / (1 << 20)
	}
	return mib, nil
}

// measureDisk times plain reads and writes in order. It reads the oldest checkpoint,
// which the restore did not, so that the page cache helps this read no more than it helped the restore.
func measureDisk(folder string, result figures) error {
	checkpoints, err := checkpointFiles(folder)
	if err != nil {
		return err
	}
	block, start, mib := make([]byte, diskBlockMiB<<20), time.Now(), 0.0
	for _, path := range checkpoints[0] {
		read, err := readThrough(path, block)
		mib += read
		if err != nil {
			return err
		}
	}
	result["disk_read_mib_per_s"] = mib / time.Since(start).Seconds()
	result["disk_write_mib_per_s"], err = writeSpeed(filepath.Join(folder, "disk"), block, min(mib, diskMiB))
	return err
}

func readThrough(path string, block []byte) (mib float64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	for n := 0; err == nil && mib < diskMiB; mib += float64(n) / (1 << 20) {
		n, err = file.Read(block)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return mib, err
}

func writeSpeed(path string, block []byte, mib float64) (mibPerSecond float64, err error) {
	file, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	defer os.Remove(path)
	defer file.Close()
	// rand.Read never fails.
	_, _ = rand.Read(block)
	start, written := time.Now(), 0.0
	for ; err == nil && written < mib; written += diskBlockMiB {
		_, err = file.Write(block)
	}
	err = errors.Join(err, file.Sync())
	return written / time.Since(start).Seconds(), err
}
