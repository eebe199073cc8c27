package dataset

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/muster/muster/internal/codec"
)

// Pack returns plain data in a form to store. What a scan finds in many files is too large for a stored value unless it is compressed.
func Pack[S any](state S) ([]byte, error) {
	data, err := codec.EncodeAnySize(state)
	if err != nil {
		return nil, err
	}
	return compress(data)
}

func compress(data []byte) ([]byte, error) {
	packer, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	return packer.EncodeAll(data, nil), packer.Close()
}

// Unpack undoes [Pack].
func Unpack[S any](packed []byte) (state S, err error) {
	unpacker, err := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return state, err
	}
	defer unpacker.Close()
	data, err := io.ReadAll(unpacker)
	if err != nil {
		return state, err
	}
	return codec.Decode[S](data)
}
