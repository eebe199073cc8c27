package saved

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/internal/tensors"
)

// Model is an open folder.
type Model struct {
	Description
	// Weights follow the order of the network's parameters. They are read-only, and end with Close.
	Weights []Weights
	file    *tensors.File
}

// Weights are those of one parameter. Only a table has keys.
type Weights struct {
	Keys   []uint64
	Values []float32
}

// Open opens the model in dir, or in its subfolder "model", and checks the weights against the description.
func Open(ctx context.Context, dir string) (*Model, error) {
	if err := storage.Check(dir); err != nil {
		return nil, fmt.Errorf("the model's folder: %w", err)
	} else if storage.Remote(dir) {
		m, err := download(ctx, dir)
		return m, unlessEnded(ctx, err)
	}
	given := dir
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
	if after, err := os.Stat(dir); err != nil || !os.SameFile(before, after) {
		return nil, errors.Join(fmt.Errorf("%s was replaced while it was being opened: try again", dir), m.Close())
	}
	return m, nil
}

func noModel(dir string) error {
	return fmt.Errorf("%s holds no model: name the folder of a job that has succeeded", dir)
}

// assemble makes a model of a description and the weights beside it.
func assemble(dir string, description []byte, open func(path string) (*os.File, error)) (_ *Model, err error) {
	m := &Model{}
	var network *model.Model
	if m.Description, err = parseDescription(description); err == nil {
		network, err = model.New(m.Network, m.Encoding)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", storage.Join(dir, descriptionFile), err)
	}
	path := storage.Join(dir, weightsFile)
	file, err := open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := m.mapWeights(file, network); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

func (m *Model) mapWeights(file *os.File, network *model.Model) (err error) {
	if m.WeightsSHA256 != "" {
		if sum, err := copyHashed(io.Discard, file); err != nil || sum != m.WeightsSHA256 {
			return cmp.Or(err, errMixed)
		}
	}
	if m.file, err = tensors.Map(file); err != nil {
		return err
	}
	for _, p := range network.Parameters {
		var w Weights
		if !p.Table {
			w.Values, err = m.file.Floats(p.Name, p.Shape...)
		} else if w.Keys, err = m.file.Keys(keysName(p.Name)); err == nil {
			w.Values, err = m.file.Floats(rowsName(p.Name), len(w.Keys), p.Size())
		}
		if err != nil {
			return errors.Join(err, m.Close())
		}
		m.Weights = append(m.Weights, w)
	}
	return nil
}

// Close frees the weights.
func (m *Model) Close() error { return m.file.Close() }
