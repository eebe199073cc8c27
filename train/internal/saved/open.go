package saved

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/train/internal/model"
)

// Model is an open folder.
type Model struct {
	Description
	// Weights follow the order of the network's parameters. They are read-only, and end with Close.
	// [OpenInPlace] leaves them out.
	Weights []Weights

	// path names the file of weights.
	path   string
	file   *checkedFile
	ranges []ranges
	mapped []byte
}

// Open opens the model in dir, or in its subfolder "model", and checks the weights against the description.
// It copies the weights, so nothing that happens to the files later affects them.
func Open(ctx context.Context, dir string) (*Model, error) {
	m, err := OpenInPlace(ctx, dir)
	if err != nil {
		return nil, err
	}
	if err := m.load(); err != nil {
		return nil, storage.BlameMachine(errors.Join(err, m.Close()))
	}
	return m, nil
}

// OpenInPlace is Open without the copy, for those who go through the weights once with [Model.Read].
func OpenInPlace(ctx context.Context, dir string) (*Model, error) {
	if err := storage.Check(dir); err != nil {
		return nil, fmt.Errorf("the model's folder: %w", err)
	}
	if storage.Remote(dir) {
		m, err := download(ctx, dir)
		return m, unlessEnded(ctx, storage.BlameMachine(err))
	}
	m, err := openFolder(dir)
	return m, storage.BlameMachine(err)
}

func openFolder(given string) (*Model, error) {
	dir := given
	if _, err := os.Stat(filepath.Join(dir, descriptionFile)); errors.Is(err, fs.ErrNotExist) {
		dir = filepath.Join(dir, Folder)
	}
	before, err := os.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, noModel(given)
	} else if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(filepath.Join(dir, descriptionFile))
	if err != nil {
		return nil, err
	}
	m, err := assemble(dir, content, os.Open)
	if err != nil {
		return nil, err
	}
	// Only these checks guard a description that has no checksum of its weights.
	after, statErr := os.Stat(dir)
	again, readErr := os.ReadFile(filepath.Join(dir, descriptionFile))
	if err := errors.Join(statErr, readErr); err != nil || !os.SameFile(before, after) || !bytes.Equal(content, again) {
		return nil, errors.Join(fmt.Errorf("%s was replaced while it was being opened: try again", dir), err, m.Close())
	}
	return m, nil
}

func noModel(dir string) error {
	return fmt.Errorf("%s holds no model: name the folder of a job that has succeeded", dir)
}

// assemble makes a model of a description and the weights beside it.
func assemble(dir string, description []byte, open func(path string) (*os.File, error)) (_ *Model, err error) {
	m := &Model{path: storage.Join(dir, weightsFile)}
	var network *model.Model
	if m.Description, err = parseDescription(description); err == nil {
		network, err = model.New(m.Network, m.Encoding)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", storage.Join(dir, descriptionFile), err)
	}
	file, err := open(m.path)
	if err != nil {
		return nil, err
	}
	if err := m.checkWeights(file, network); err != nil {
		return nil, errors.Join(m.inFile(err), file.Close())
	}
	return m, nil
}

func (m *Model) checkWeights(file *os.File, network *model.Model) (err error) {
	sum := sha256.New()
	if m.file, err = checkFile(file, sum); err != nil {
		return err
	}
	if m.ranges, err = locate(m.file, network); err != nil {
		return err
	}
	if m.WeightsSHA256 != "" && m.WeightsSHA256 != hex.EncodeToString(sum.Sum(nil)) {
		return errMixed
	}
	return nil
}

// hashFile returns the SHA-256 of a file, as a description has it.
func hashFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return copyHashed(io.Discard, file)
}

// Close frees the weights.
func (m *Model) Close() error {
	err := m.file.file.Close()
	if m.mapped != nil {
		err = errors.Join(err, unix.Munmap(m.mapped))
	}
	return err
}
