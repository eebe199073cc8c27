package deploy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster/muster/internal/launch/setting"
)

// sealStart begins a written file's last line. Every scheduler takes that for a comment.
const sealStart = "# Written by muster deploy, which replaces it only while the text above has the SHA-256 "

func sealed(text string) string {
	return fmt.Sprintf("%s%s%x\n", text, sealStart, sha256.Sum256([]byte(text)))
}

// Write puts the files into a folder, and returns their paths. It writes none
// if one would replace a file that it did not write, or that was edited since.
func Write(folder string, files []File) (paths []string, err error) {
	for _, file := range files {
		path := filepath.Join(folder, file.Name)
		paths = append(paths, path)
		found, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		text := string(found[:max(strings.LastIndex(string(found), sealStart), 0)])
		if sealed(text) != string(found) {
			return nil, setting.Invalid("--write: %s is in the way, as muster deploy did not write it or it has been edited since: "+
				"move it first", path)
		}
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	for i, file := range files {
		if err := os.WriteFile(paths[i], []byte(sealed(file.Text)), 0o644); err != nil {
			return nil, err
		}
	}
	return paths, nil
}
