package tensorboard

import (
	"bytes"
	"encoding/hex"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/storagetest"
)

func TestAScalarHasTheBytesThatTensorBoardWrites(t *testing.T) {
	// From TensorBoard 2.19's RecordWriter, given the same Event.
	const want = "1b000000000000001a0d9e130900002040fc54d94110ac022a0d0a0b0a046c6f7373150000803ec5f6859b"
	scalar := Scalar{Tag: "loss", Step: 300, Value: 0.25, Time: time.Unix(1700000000, 5e8)}
	if got := hex.EncodeToString(appendScalar(nil, scalar)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestALongRunKeepsEveryScalarOnceInFewFiles(t *testing.T) {
	for _, fault := range []storagetest.Fault{storagetest.None, storagetest.Refuse, storagetest.Unconfirm} {
		t.Run(fault.String(), func(t *testing.T) {
			store, next := &storagetest.Memory{}, storagetest.None
			w := NewWriter(storagetest.Faulty{Store: store, Plan: func(storagetest.Op) storagetest.Fault { return next }}, 1)
			var left []Scalar
			var want []byte
			for step := range int64(1000) {
				s := Scalar{Run: "train", Tag: "loss", Step: step, Value: 1, Time: time.Unix(1, 0)}
				want, next = appendScalar(want, s), storagetest.None
				if step%7 == 3 {
					next = fault
				}
				var err error
				if left, err = w.Write(t.Context(), append(left, s)); (err != nil) != (next != storagetest.None) {
					t.Fatalf("step %d: the error is %v", step, err)
				}
			}
			names, _ := store.List(t.Context(), folder)
			var got []byte
			for _, name := range names {
				data, _ := storage.Read(t.Context(), store, name)
				got = append(got, bytes.ReplaceAll(data, appendVersion(nil, time.Unix(1, 0)), nil)...)
			}
			if len(names) >= 2*keptApart || !bytes.Equal(got, want) {
				t.Errorf("%d files hold %d bytes of scalars, want these %d in order", len(names), len(got), len(want))
			}
		})
	}
}

func TestARunWithNoEndKeepsItsLatestFilesThroughRestarts(t *testing.T) {
	store, step := &storagetest.Memory{}, int64(0)
	var last Scalar
	// A generation writes 50 files, which together are over two full ones.
	for generation := uint64(1); generation <= 20; generation++ {
		w := NewWriter(store, generation)
		for range 50 {
			step++
			last = Scalar{Run: "train", Tag: strings.Repeat("x", fullBytes/20), Step: step, Time: time.Unix(1, 0)}
			if _, err := w.Write(t.Context(), []Scalar{last}); err != nil {
				t.Fatal(err)
			}
		}
	}
	names, _ := store.List(t.Context(), folder)
	var got, want []byte
	for _, name := range names {
		data, _ := storage.Read(t.Context(), store, name)
		got = append(got, data...)
	}
	kept := int64(len(got) / len(encode([]Scalar{last})))
	for last.Step = step - kept + 1; last.Step <= step; last.Step++ {
		want = append(want, encode([]Scalar{last})...)
	}
	if len(names) >= keptFull+2*keptApart || kept == step || len(got) < keptFull*fullBytes || !bytes.Equal(got, want) {
		t.Errorf("%d files hold %d of %d steps in %d bytes, want the latest in order", len(names), kept, step, len(got))
	}
}

func TestAnyRunStaysInTheFolder(t *testing.T) {
	for _, run := range []string{"", "..", "../../records", "/a//b/.", `a\..\b`, "a\x00\n", "events.out.tfevents.1"} {
		dir := folderOf(run)
		rest, ok := strings.CutPrefix(dir, folder)
		if !ok || !filepath.IsLocal(dir) || strings.ContainsAny(rest, "\\\x00\n") || strings.Contains(rest, "tfevents") {
			t.Errorf("%q goes to %q", run, dir)
		}
	}
}
