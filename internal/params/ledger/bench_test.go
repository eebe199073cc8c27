package ledger

import (
	"fmt"
	"testing"
)

// BenchmarkTrim finishes every other closure of a window, and then the rest.
func BenchmarkTrim(b *testing.B) {
	for _, open := range []uint64{16, 1024, 16384} {
		b.Run(fmt.Sprint(open, " open"), func(b *testing.B) {
			var halves [2]Ranges
			for seq := range open {
				halves[seq%2].Add(seq, seq+1)
			}
			for b.Loop() {
				var l Ledger
				l.Trim(Stream{}, halves[0])
				l.Trim(Stream{}, halves[1])
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(open), "ns/closure")
		})
	}
}
