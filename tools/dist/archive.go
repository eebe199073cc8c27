package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// archive returns the name and the content of a platform's archive.
func (r release) archive(platform string) (name string, content []byte, err error) {
	stage, err := os.MkdirTemp("", "muster-dist-")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(stage)
	version, err := r.build(platform, filepath.Join(stage, "bin"))
	if err != nil {
		return "", nil, err
	}
	if err := r.addTexts(platform, stage); err != nil {
		return "", nil, err
	}
	name = fmt.Sprintf("muster_%s_%s", version, strings.ReplaceAll(platform, "/", "_"))
	content, err = pack(os.DirFS(stage), name)
	return name + ".tar.gz", content, err
}

func (r release) addTexts(platform, stage string) error {
	for _, name := range []string{"CHANGELOG.md", "LICENSE", "README.md"} {
		text, err := os.ReadFile(filepath.Join(r.module, name))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(stage, name), text, 0o666); err != nil {
			return err
		}
	}
	notices, err := r.notices(platform)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(stage, "NOTICES"), notices, 0o666); err != nil {
		return err
	}
	return os.CopyFS(filepath.Join(stage, "docs"), os.DirFS(filepath.Join(r.module, "docs")))
}

// pack puts files below one folder, in order of name, with no trace of who built them or when.
func pack(files fs.FS, top string) ([]byte, error) {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	w := tar.NewWriter(zipped)
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		header := &tar.Header{Name: path.Join(top, name), Mode: 0o755, ModTime: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
		if entry.IsDir() {
			header.Name, header.Typeflag = header.Name+"/", tar.TypeDir
			return w.WriteHeader(header)
		}
		content, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		header.Size = int64(len(content))
		if path.Dir(name) != "bin" {
			header.Mode = 0o644
		}
		if err := w.WriteHeader(header); err != nil {
			return err
		}
		_, err = w.Write(content)
		return err
	})
	err = errors.Join(err, w.Close(), zipped.Close())
	return archive.Bytes(), err
}
