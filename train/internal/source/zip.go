package source

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"

	"github.com/muster/muster/internal/storage"
)

// zipClutter matches what operating systems and publishers put beside the data in an archive.
var zipClutter = regexp.MustCompile(`(?i)(^|/)(__MACOSX/.*|\.[^/]*|Thumbs\.db|desktop\.ini|(README|LICEN[CS]E)(\.(txt|md|html))?)$`)

// openZip makes s read the one data file in a zip archive.
func (s *stream) openZip() error {
	if err := storage.AwaitEnd(s.file); err != nil {
		return err
	}
	archive, err := zip.NewReader(&readAhead{in: s.file, read: s.packed}, s.file.Info().Size)
	if err != nil {
		return damaged("zip", err)
	}
	member, err := dataMember(archive.File)
	if err != nil {
		return err
	}
	const encrypted = 0x1
	if member.Flags&encrypted != 0 {
		return errors.New("the zip archive is encrypted; unpack it first")
	}
	in, err := member.Open()
	if errors.Is(err, zip.ErrAlgorithm) {
		return fmt.Errorf("the zip archive is packed by method %d, and only deflate is read; unpack it first", member.Method)
	} else if err != nil {
		return damaged("zip", err)
	}
	s.Reader, s.closers = in, append(s.closers, in)
	return nil
}

// dataMember refuses several files, as they are more often the training and the test data than parts of one table.
func dataMember(members []*zip.File) (*zip.File, error) {
	var data []*zip.File
	for _, member := range members {
		name := strings.ReplaceAll(member.Name, `\`, "/")
		switch {
		case strings.HasPrefix(name, "xl/workbook."), name == "content.xml":
			return nil, errors.New("the file is " + spreadsheet)
		case path.Ext(name) == ".npy":
			return nil, errors.New("the file is a NumPy archive (npz)" + convertIt)
		case member.UncompressedSize64 > 0 && !zipClutter.MatchString(name):
			data = append(data, member)
		}
	}
	switch len(data) {
	case 0:
		return nil, errors.New("the zip archive holds no data file")
	case 1:
		return data[0], nil
	}
	return nil, fmt.Errorf("the zip archive holds %d files, among them %s and %s; unpack it, and name those to read",
		len(data), Quote(data[0].Name), Quote(data[1].Name))
}

// readAhead serves small reads from larger ones. Package zip reads 4 KiB at a time, which on S3 is a request each.
type readAhead struct {
	in   io.ReaderAt
	read *counter
	// block is the bytes from offset start on.
	block []byte
	start int64
}

func (r *readAhead) ReadAt(p []byte, offset int64) (int, error) {
	const smallest, largest = 64 << 10, 4 << 20
	if offset < 0 {
		return 0, zip.ErrFormat
	}
	if offset < r.start || offset+int64(len(p)) > r.start+int64(len(r.block)) {
		// Blocks grow with what has been read, so that a look at the first lines stays cheap.
		size := max(int(min(r.read.bytes, largest)), smallest, len(p))
		if size > cap(r.block) {
			r.block = make([]byte, size)
		}
		n, err := r.in.ReadAt(r.block[:size], offset)
		r.block, r.start = r.block[:n], offset
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
	}
	n := copy(p, r.block[offset-r.start:])
	r.read.bytes += int64(n)
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}
