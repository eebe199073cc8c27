package source

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/gzip"
)

func TestUnpackingStopsAtTheLimit(t *testing.T) {
	var packed bytes.Buffer
	w, path := gzip.NewWriter(&packed), filepath.Join(t.TempDir(), "data")
	_, err := w.Write(make([]byte, 1<<20))
	if err := errors.Join(err, w.Close(), os.WriteFile(path, packed.Bytes(), 0o644)); err != nil {
		t.Fatal(err)
	}
	s, err := unpack(t.Context(), path, "gzip")
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	g, ok := s.Reader.(*guard)
	if !ok || g.read != 0 {
		t.Fatalf("the reader is %#v", s.Reader)
	}
	g.read = alwaysUnpacked - 1<<19 // as if all the rest had come
	if n, err := io.Copy(io.Discard, s); !errors.Is(err, errExpansion) || n > 1<<19 {
		t.Errorf("read %d bytes, and then %v", n, err)
	}
}
