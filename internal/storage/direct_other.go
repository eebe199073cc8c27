//go:build !linux

package storage

import "os"

func setDirect(*os.File, bool) {}
