package source

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
	"github.com/ulikunitz/xz/lzma"
)

// maxWindow bounds the memory that a zstd window or an xz dictionary can claim.
const maxWindow = 128 << 20

var (
	errZstdWindow   = fmt.Errorf("the zstd window is past the limit of %d MiB; pack the file with --long=27 or less", maxWindow>>20)
	errXZDictionary = fmt.Errorf("the xz dictionary is past the limit of %d MiB; pack the file with -9 or less", maxWindow>>20)
)

// findCompression also returns the first magicBytes of the file as it is stored. It asks a store for no more.
func findCompression(ctx context.Context, path string) (compression string, head []byte, err error) {
	f, err := openStored(ctx, path, 0, magicBytes)
	if err != nil {
		return "", nil, err
	}
	defer f.Close()
	head, err = io.ReadAll(io.LimitReader(f, magicBytes))
	if err != nil {
		return "", nil, err
	}
	compression = compressionOf(head)
	if compression == "xz" && xzDictionary(head) > maxWindow {
		return "", nil, errXZDictionary
	}
	return compression, head, nil
}

// compressionOf returns the [Layout.Compression] of a file, given its first magicBytes.
func compressionOf(head []byte) string {
	switch {
	case len(head) < 4 || isTFRecord(head): // a record's length can look like any magic number
	case holdsAt(head, 0, "\x1f\x8b\x08"):
		return "gzip"
	case holdsAt(head, 0, "\x28\xb5\x2f\xfd"), head[0]&0xf0 == 0x50 && holdsAt(head, 1, "\x2a\x4d\x18"):
		return "zstd"
	case holdsAt(head, 0, "BZh") && (holdsAt(head, 4, "1AY&SY") || holdsAt(head, 4, "\x17rE8P\x90")):
		return "bzip2"
	case holdsAt(head, 0, "\xfd7zXZ\x00"):
		return "xz"
	case holdsAt(head, 0, "PK\x03\x04"), holdsAt(head, 0, "PK\x05\x06"):
		return "zip"
	case holdsAt(head, 0, "x\x9c"), holdsAt(head, 0, "x\xda"):
		return "zlib"
	case (holdsAt(head, 0, "x\x01") || holdsAt(head, 0, "x^")) && inflates(head): // text may begin so too
		return "zlib"
	}
	return ""
}

func holdsAt(head []byte, offset int, magic string) bool {
	return len(head) >= offset && bytes.HasPrefix(head[offset:], []byte(magic))
}

// inflates reports whether the head of a file is sound zlib data, as far as it goes.
func inflates(head []byte) bool {
	z, err := zlib.NewReader(bytes.NewReader(head))
	if err == nil {
		_, err = io.Copy(io.Discard, z)
	}
	return err == nil || errors.Is(err, io.ErrUnexpectedEOF) && len(head) == magicBytes
}

// xzDictionary returns the size of the first block's dictionary, for which the library has no limit. It is 0 if there is none.
func xzDictionary(head []byte) int64 {
	const flagsAt, lzma2 = xz.HeaderLen + 1, "\x21\x01"
	if len(head) <= flagsAt {
		return 0
	}
	flags, rest := head[flagsAt], head[flagsAt+1:]
	for _, hasSize := range []byte{0x40, 0x80} {
		if _, length := binary.Uvarint(rest); flags&hasSize != 0 && length > 0 {
			rest = rest[length:]
		}
	}
	if len(rest) <= len(lzma2) || !holdsAt(rest, 0, lzma2) {
		return 0
	}
	size, _ := lzma.DecodeDictCap(rest[len(lzma2)])
	return size
}

func (s *stream) decompress(compression string) (err error) {
	const buffer = 64 << 10
	switch compression {
	case "gzip":
		s.Reader, err = gzip.NewReader(bufio.NewReaderSize(s.Reader, buffer))
	case "bzip2":
		s.Reader = bzip2.NewReader(bufio.NewReaderSize(s.Reader, buffer))
	case "xz":
		end := &xzEnd{in: s.Reader}
		s.Reader, err = xz.NewReader(bufio.NewReaderSize(end, buffer))
	case "zlib":
		s.Reader = &zlibStreams{in: bufio.NewReaderSize(s.Reader, buffer)}
	case "zip":
		return s.openZip()
	case "zstd":
		var z *zstd.Decoder
		if z, err = zstd.NewReader(s.Reader, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow)); err == nil {
			s.Reader, s.closers = z, append(s.closers, z.IOReadCloser())
		}
	}
	if err != nil {
		return damaged(compression, err)
	}
	return nil
}

// xzEnd fails at the end of a file that has no xz footer. The library takes a file that is cut between two blocks for a whole one.
type xzEnd struct {
	in io.Reader
	// last has the last two bytes that were not padding.
	last uint16
}

func (x *xzEnd) Read(p []byte) (int, error) {
	const footer = 'Y'<<8 | 'Z'
	n, err := x.in.Read(p)
	filled := bytes.TrimRight(p[:n], "\x00")
	for _, b := range filled[max(len(filled)-2, 0):] {
		x.last = x.last<<8 | uint16(b)
	}
	if errors.Is(err, io.EOF) && x.last != footer {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// zlibStreams reads one zlib stream after another, as Hadoop does. The library stops after the first.
type zlibStreams struct {
	in      *bufio.Reader
	current io.Reader
}

func (z *zlibStreams) Read(p []byte) (int, error) {
	for {
		if z.current == nil {
			if _, err := z.in.Peek(1); err != nil {
				return 0, err
			}
			next, err := zlib.NewReader(z.in)
			if err != nil {
				return 0, err
			}
			z.current = next
		}
		n, err := z.current.Read(p)
		if errors.Is(err, io.EOF) {
			z.current, err = nil, nil
		}
		if n > 0 || z.current != nil {
			return n, err
		}
	}
}
