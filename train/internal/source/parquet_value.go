package source

import (
	"encoding/binary"
	"encoding/hex"
	"math/big"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
	"github.com/x448/float16"
)

// valueFormatter appends a value as the text that a CSV export would hold.
type valueFormatter func(dst []byte, v parquet.Value) []byte

const secondsPerDay = 24 * 60 * 60

func (f valueFormatter) withCommas(dst []byte, v parquet.Value) []byte {
	grown := f(dst, v)
	pointsToCommas(grown[len(dst):])
	return grown
}

func isFractional(t parquet.Type) bool {
	if logical := t.LogicalType(); logical != nil {
		switch logical.Value.(type) {
		case *format.DecimalType, *format.Float16Type:
			return true
		}
	}
	return t.Kind() == parquet.Float || t.Kind() == parquet.Double
}

func formatterOf(t parquet.Type) valueFormatter {
	logical := t.LogicalType()
	if logical == nil {
		return appendPlain
	}
	switch l := logical.Value.(type) {
	case *format.DateType:
		return func(dst []byte, v parquet.Value) []byte {
			return time.Unix(int64(v.Int32())*secondsPerDay, 0).UTC().AppendFormat(dst, time.DateOnly)
		}
	case *format.TimestampType:
		perSecond := int64(1e9)
		switch l.Unit.Value.(type) {
		case *format.MilliSeconds:
			perSecond = 1e3
		case *format.MicroSeconds:
			perSecond = 1e6
		}
		return func(dst []byte, v parquet.Value) []byte {
			return appendTime(dst, v.Int64()/perSecond, v.Int64()%perSecond*(1e9/perSecond))
		}
	case *format.DecimalType:
		return func(dst []byte, v parquet.Value) []byte { return appendDecimal(dst, v, int(l.Scale)) }
	case *format.IntType:
		if !l.IsSigned {
			return appendUnsigned
		}
	case *format.UUIDType:
		return appendUUID
	case *format.Float16Type:
		return appendFloat16
	}
	return appendPlain
}

func appendPlain(dst []byte, v parquet.Value) []byte {
	switch v.Kind() {
	case parquet.Boolean:
		return strconv.AppendBool(dst, v.Boolean())
	case parquet.Int32:
		return strconv.AppendInt(dst, int64(v.Int32()), 10)
	case parquet.Int64:
		return strconv.AppendInt(dst, v.Int64(), 10)
	case parquet.Float:
		return appendFloat(dst, float64(v.Float()), 32)
	case parquet.Double:
		return appendFloat(dst, v.Double(), 64)
	case parquet.Int96: // the old timestamp: nanoseconds within a Julian day
		const julian1970 = 2440588
		words := v.Int96()
		return appendTime(dst, (int64(words[2])-julian1970)*secondsPerDay, int64(words[1])<<32|int64(words[0]))
	default:
		return cleanTail(append(dst, v.ByteArray()...), len(dst))
	}
}

func appendUnsigned(dst []byte, v parquet.Value) []byte {
	if v.Kind() == parquet.Int32 {
		return strconv.AppendUint(dst, uint64(v.Uint32()), 10)
	}
	return strconv.AppendUint(dst, v.Uint64(), 10)
}

func appendTime(dst []byte, seconds, nanoseconds int64) []byte {
	return time.Unix(seconds, nanoseconds).UTC().AppendFormat(dst, time.RFC3339Nano)
}

func appendUUID(dst []byte, v parquet.Value) []byte {
	for i, raw := 0, v.ByteArray(); i < len(raw); i++ {
		if i == 4 || i == 6 || i == 8 || i == 10 {
			dst = append(dst, '-')
		}
		dst = hex.AppendEncode(dst, raw[i:i+1])
	}
	return dst
}

func appendFloat16(dst []byte, v parquet.Value) []byte {
	half := float16.Frombits(binary.LittleEndian.Uint16(v.ByteArray()))
	if half.IsNaN() {
		return dst
	}
	return appendFloat(dst, float64(half.Float32()), 32)
}

// appendDecimal writes an integer, which may be big-endian two's complement, with its last digits after a point.
func appendDecimal(dst []byte, v parquet.Value, scale int) []byte {
	const finestScale = 100
	digits := make([]byte, 0, 48)
	if kind := v.Kind(); kind == parquet.Int32 || kind == parquet.Int64 {
		digits = appendPlain(digits, v)
	} else {
		raw := v.ByteArray()
		n := new(big.Int).SetBytes(raw)
		if len(raw) > 0 && raw[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
		}
		digits = n.Append(digits, 10)
	}
	if digits[0] == '-' {
		dst, digits = append(dst, '-'), digits[1:]
	}
	if scale = min(scale, finestScale); scale <= 0 {
		return append(dst, digits...)
	}
	whole := len(digits) - scale
	if whole > 0 {
		return append(append(append(dst, digits[:whole]...), '.'), digits[whole:]...)
	}
	for dst = append(dst, '0', '.'); whole < 0; whole++ {
		dst = append(dst, '0')
	}
	return append(dst, digits...)
}
