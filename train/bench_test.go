package train_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// BenchmarkEpoch trains on rows shaped like a click log, with the servers in this process.
func BenchmarkEpoch(b *testing.B) {
	const rows, columns = 50_000, 26
	random := rand.New(rand.NewPCG(1, 2))
	ids := rand.NewZipf(random, 1.2, 1, 100_000)
	var text strings.Builder
	for column := range columns {
		fmt.Fprintf(&text, "c%d,", column)
	}
	text.WriteString("y\n")
	for range rows {
		for range columns {
			fmt.Fprintf(&text, "v%x,", ids.Uint64())
		}
		fmt.Fprintln(&text, random.IntN(2))
	}
	data := write(b, "rows.csv", text.String())
	for _, kind := range []string{"linear", "deepfm"} {
		for _, mode := range []string{"async", "sync"} {
			b.Run(kind+"/"+mode, func(b *testing.B) {
				r := newTrial(b, data)
				r.Config.Model.Type, r.Config.Train.Mode, r.Config.Train.Epochs = kind, mode, b.N+1
				r.cluster.Cluster.Partitions = 0
				r.run(b)
				// The first epoch also parses the rows.
				var seconds float64
				for _, e := range r.epochs[1:] {
					seconds += e.Elapsed.Seconds()
				}
				b.ReportMetric(float64(b.N*rows)/seconds, "examples/s")
			})
		}
	}
}
