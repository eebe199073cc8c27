package kernel

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/cpu"
)

// A set is one implementation of the kernels. The sets are in order of speed, the fastest last.
type set int32

const (
	plain set = iota
	neon
	avx2
	avx512
)

var setNames = []string{plain: "go", neon: "neon", avx2: "avx2", avx512: "avx512"}

var pinned atomic.Int32

func init() { pinned.Store(int32(fastest())) }

func active() set { return set(pinned.Load()) }

func (s set) supported() bool {
	switch s {
	case neon:
		return runtime.GOARCH == "arm64"
	case avx2:
		return runtime.GOARCH == "amd64" && cpu.X86.HasAVX2 && cpu.X86.HasFMA
	case avx512:
		return avx2.supported() && cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ
	default:
		return true
	}
}

func fastest() set {
	s := avx512
	for !s.supported() {
		s--
	}
	return s
}

// available names the sets that this processor has.
func available() []string {
	var names []string
	for s, name := range setNames {
		if set(s).supported() {
			names = append(names, name)
		}
	}
	return names
}

// Active names the kernel set in use: "avx512", "avx2", "neon" or "go".
func Active() string { return setNames[active()] }

// chosen holds the name that Use was last given.
var chosen atomic.Value

// Use pins the named kernel set for the whole process, or the fastest for "auto".
// Call it once, at start-up.
func Use(name string) error {
	if err := pin(name); err != nil {
		return err
	}
	chosen.Store(name)
	return nil
}

// Follow pins the set that a node's coordinator names. If the node has chosen a set itself, the two must agree.
func Follow(name string) error {
	own, _ := chosen.Load().(string)
	switch {
	case own == "" || own == "auto":
		return pin(name)
	case name != "auto" && name != own:
		return fmt.Errorf("this node has --kernels %s, and its coordinator pins %s for all nodes", own, name)
	}
	return nil
}

func pin(name string) error {
	s := set(slices.Index(setNames, name))
	switch {
	case name == "auto":
		s = fastest()
	case s < 0:
		return fmt.Errorf("unknown kernel set %q: the choices are auto, %s", name, strings.Join(setNames, ", "))
	case !s.supported():
		return fmt.Errorf("this processor cannot run the kernel set %q: it has %s", name, strings.Join(available(), ", "))
	}
	pinned.Store(int32(s))
	return nil
}
