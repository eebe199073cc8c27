package memory

import (
	"math"
	"runtime/metrics"
)

// Garbage may always grow to leastGarbage, or to the live heap divided by garbagePart.
const leastGarbage, garbagePart = 64 * mib, 50

// heap is what the runtime says of its memory.
type heap struct {
	// resident is the memory that the runtime has not returned to the system, and scanned is the part of live that holds pointers.
	resident, live, scanned int64
	// limit is GOMEMLIMIT, or math.MaxInt64.
	limit int64
}

func readHeap() heap {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}, {Name: "/gc/gomemlimit:bytes"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	return heap{resident: value(0) - value(1), live: value(2), scanned: value(3), limit: value(4)}
}

// percent returns the GOGC at which collections cost no more than the default would cost if there were no tables.
func (h heap) percent() int {
	garbage := max(leastGarbage, h.live/garbagePart, h.scanned)
	return int(min(100*garbage/max(h.live, 1)+1, 100))
}

func (h heap) limits() []Limit {
	if h.limit == math.MaxInt64 {
		return nil
	}
	return []Limit{{goLimit, h.limit, h.resident}}
}
