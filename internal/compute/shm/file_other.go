//go:build !linux

package shm

import "errors"

type file struct{}

func (*file) back(int) bool { return false }

func (*file) close() {}

// Create fails, as only Linux has memfd.
func Create() (*Arena, error) { return nil, errors.ErrUnsupported }

// Offer returns nothing that could be opened.
func (*Arena) Offer() string { return "" }

// Open fails, as only Linux has memfd.
func Open(string) (Mapping, error) { return nil, errors.ErrUnsupported }

// Mapped returns 0.
func Mapped(int) int { return 0 }

// Close does nothing.
func (Mapping) Close() {}
