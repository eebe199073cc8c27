package compute

import (
	"hash/crc32"
	"math/bits"
)

// TFRecordChecksum returns the masked CRC-32C that follows a record's length, and its data.
func TFRecordChecksum(data []byte) uint32 {
	return bits.RotateLeft32(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)), -15) + 0xa282ead8
}
