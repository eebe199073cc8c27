package dataset

import (
	"encoding/binary"
	"errors"
)

// index notes where each block of rows starts, in the decoded bytes of all files laid end to end.
type index struct {
	starts []int64
	rows   int64
	// block is blockRows(rows), or 0 before the first row.
	block int64
}

// add notes the next usable row.
func (x *index) add(offset int64) {
	if x.rows&(max(x.block, 1)-1) == 0 { // blocks grow only after a whole number of them
		block := blockRows(x.rows + 1)
		if x.block != 0 && block != x.block {
			for i := 0; i < len(x.starts); i += 2 {
				x.starts[i/2] = x.starts[i]
			}
			x.starts = x.starts[:len(x.starts)/2]
		}
		x.starts, x.block = append(x.starts, offset), block
	}
	x.rows++
}

// pack returns the distances between starts, as varints.
func (x *index) pack() []byte {
	var (
		packed []byte
		last   int64
	)
	for _, start := range x.starts {
		packed, last = binary.AppendUvarint(packed, uint64(start-last)), start
	}
	return packed
}

var errDescription = errors.New("the description of the data is damaged")

func unpackIndex(packed []byte, rows int64) ([]int64, error) {
	var (
		starts []int64
		last   int64
	)
	for len(packed) > 0 {
		distance, n := binary.Uvarint(packed)
		if n <= 0 {
			return nil, errDescription
		}
		last += int64(distance)
		starts, packed = append(starts, last), packed[n:]
	}
	if block := blockRows(rows); int64(len(starts)) != (rows+block-1)/block {
		return nil, errDescription
	}
	return starts, nil
}
