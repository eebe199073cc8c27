package saved

import (
	"errors"
	"hash/crc32"
	"io"
	"os"
)

const blockBytes = 256 << 10

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errChanged = errors.New("it was overwritten while it was being read; try again")
)

// checkedFile reads a file that anyone may overwrite. It gives the bytes that the file first held, or an error.
type checkedFile struct {
	file *os.File
	size int64
	// sums has the checksum of each block.
	sums []uint32
}

// checkFile reads a file through, and also writes what it finds to content.
func checkFile(file *os.File, content io.Writer) (*checkedFile, error) {
	before, err := file.Stat()
	if err != nil {
		return nil, err
	}
	f := &checkedFile{file: file, size: before.Size()}
	buffer := make([]byte, blockBytes)
	for offset := int64(0); offset < f.size; offset += blockBytes {
		block, err := f.readBlock(buffer, offset)
		if err != nil {
			return nil, err
		}
		f.sums = append(f.sums, crc32.Checksum(block, castagnoli))
		if _, err := content.Write(block); err != nil {
			return nil, err
		}
	}
	after, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime()) {
		return nil, errChanged
	}
	return f, nil
}

func (f *checkedFile) readBlock(buffer []byte, offset int64) ([]byte, error) {
	block := buffer[:min(blockBytes, f.size-offset)]
	_, err := f.file.ReadAt(block, offset)
	if errors.Is(err, io.EOF) {
		return nil, errChanged
	}
	return block, err
}

func (f *checkedFile) ReadAt(p []byte, offset int64) (n int, err error) {
	buffer := make([]byte, blockBytes)
	for n < len(p) {
		at := offset + int64(n)
		if at >= f.size {
			return n, io.EOF
		}
		block, err := f.readBlock(buffer, at-at%blockBytes)
		if err != nil {
			return n, err
		}
		if crc32.Checksum(block, castagnoli) != f.sums[at/blockBytes] {
			return n, errChanged
		}
		n += copy(p[n:], block[at%blockBytes:])
	}
	return n, nil
}

// copyTo writes a stretch of the file to w.
func (f *checkedFile) copyTo(w io.Writer, offset, size int64) error {
	// The wrapper hides a file's ReadFrom, which would read less than a block at a time.
	_, err := io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(f, offset, size), make([]byte, 16*blockBytes))
	return err
}
