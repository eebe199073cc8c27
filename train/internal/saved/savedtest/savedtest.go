// Package savedtest publishes versions with no cluster, for tests of their readers.
package savedtest

import (
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/versions"
	"github.com/muster/muster/train/internal/saved"
)

var cuts atomic.Uint64

// Full publishes a version that begins a chain. The weights follow the order of the network's parameters.
func Full(t testing.TB, dir string, number int64, d saved.Description, weights []saved.Weights) *saved.Version {
	t.Helper()
	attachments, err := d.Attachments()
	check(t, err)
	v := &saved.Version{Number: number, Chain: number, Since: number, Job: "test", Full: writeWeights(t, dir, weights)}
	for _, a := range attachments {
		file := versions.Attach(a.Name, a.Content)
		check(t, storage.Write(t.Context(), storage.Open(dir), file.Path(), a.Content))
		v.Attached = append(v.Attached, file)
	}
	return commit(t, dir, v)
}

// Delta publishes the version after another. If full is not nil, the version also has those weights as a new full copy.
func Delta(t testing.TB, dir string, before *saved.Version, changes []saved.Change, full []saved.Weights) *saved.Version {
	t.Helper()
	v := *before
	v.Number++
	v.Parent, v.Changes = before.Cut, write(t, dir, changes)
	if full != nil {
		v.Since, v.Full = before.Number, writeWeights(t, dir, full)
	}
	return commit(t, dir, &v)
}

func newCut() string { return versions.CutName(0, cuts.Add(1)) }

// commit gives a version a hundred examples for each of its number.
func commit(t testing.TB, dir string, v *saved.Version) *saved.Version {
	t.Helper()
	v.Cut, v.At, v.Examples = newCut(), time.Now().UTC(), 100*v.Number
	check(t, versions.Commit(t.Context(), storage.Open(dir), v))
	return v
}

func writeWeights(t testing.TB, dir string, weights []saved.Weights) []versions.File {
	t.Helper()
	changes := make([]saved.Change, len(weights))
	for i, w := range weights {
		changes[i].Weights = w
	}
	return write(t, dir, changes)
}

func write(t testing.TB, dir string, changes []saved.Change) []versions.File {
	t.Helper()
	file := versions.File{Name: versions.RowsName(newCut(), 0)}
	check(t, storage.Open(dir).Put(t.Context(), file.Path(), func(to io.Writer) (err error) {
		w := versions.NewWriter(to, file.Name)
		for i, c := range changes {
			if err := w.Add(versions.Block{Variable: i, Evicted: c.Evicted, Keys: c.Keys, Values: c.Values}); err != nil {
				return err
			}
		}
		file, err = w.Finish()
		return err
	}))
	return []versions.File{file}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
