package storagetest

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Memory is a storage.Store in memory. The zero value is empty.
type Memory struct {
	mu sync.Mutex
	// A file's bytes never change, so readers and clones share them.
	files map[string][]byte
}

// Clone returns a store with the same files.
func (m *Memory) Clone() *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &Memory{files: maps.Clone(m.files)}
}

// Put implements storage.Store.
func (m *Memory) Put(_ context.Context, name string, write func(io.Writer) error) error {
	var file bytes.Buffer
	if err := write(&file); err != nil {
		return err
	}
	return m.place(name, file.Bytes(), true)
}

// Create implements storage.Store.
func (m *Memory) Create(_ context.Context, name string, data []byte) error {
	return m.place(name, slices.Clone(data), false)
}

func (m *Memory) place(name string, data []byte, replace bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, exists := m.files[name]; exists && !replace {
		return &fs.PathError{Op: "create", Path: name, Err: fs.ErrExist}
	}
	if m.files == nil {
		m.files = map[string][]byte{}
	}
	m.files[name] = data
	return nil
}

// Open implements storage.Store.
func (m *Memory) Open(_ context.Context, name string, offset int64) (io.ReadCloser, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	data, exists := m.files[name]
	if !exists {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return io.NopCloser(bytes.NewReader(data[min(offset, int64(len(data))):])), nil
}

// List implements storage.Store.
func (m *Memory) List(_ context.Context, folder string) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var names []string
	folder += "/"
	for name := range m.files {
		if strings.HasPrefix(name, folder) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// Delete implements storage.Store.
func (m *Memory) Delete(_ context.Context, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.files, name)
	return nil
}
