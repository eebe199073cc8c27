package feature

import (
	"math"
	"strconv"

	"github.com/muster/muster/train/internal/source"
)

// countedIndexes is how many of the lowest indexes are counted one by one.
const countedIndexes = 1024

// IndexCounts summarises the indexes of libsvm or libffm rows. It is plain data.
type IndexCounts struct {
	Rows    int64 `json:"rows"`
	Entries int64 `json:"entries,omitempty"`
	// Counts says how often each index came, from 0 up to the last that is below countedIndexes.
	Counts  []int64 `json:"counts,omitempty"`
	Largest int64   `json:"largest,omitempty"`
}

// add counts a record's indexes, apart from those that are words.
func (c *IndexCounts) add(r *source.Record) {
	if len(r.Entries) == 0 {
		return
	}
	c.Rows++
	c.Entries += int64(len(r.Entries))
	for _, entry := range r.Entries {
		text := r.At(entry.Index)
		if !source.AllDigits(text) {
			continue
		}
		index, err := strconv.ParseInt(string(text), 10, 64)
		if err != nil {
			continue
		}
		c.Largest = max(c.Largest, index)
		if index < countedIndexes {
			c.count(int(index), 1)
		}
	}
}

func (c *IndexCounts) count(index int, times int64) {
	for index >= len(c.Counts) {
		c.Counts = append(c.Counts, 0)
	}
	c.Counts[index] += times
}

func (c *IndexCounts) merge(other *IndexCounts) {
	c.Rows += other.Rows
	c.Entries += other.Entries
	c.Largest = max(c.Largest, other.Largest)
	for index, times := range other.Counts {
		c.count(index, times)
	}
}

// at returns how often an index came.
func (c *IndexCounts) at(index int) float64 {
	if index < 0 || index >= len(c.Counts) {
		return 0
	}
	return float64(c.Counts[index])
}

// distance is the chi-squared distance of scored indexes from those of training, c, if they have moved by shift.
func (c *IndexCounts) distance(seen *IndexCounts, shift int) (sum float64) {
	for index := -1; index < min(len(c.Counts)+1, countedIndexes-1); index++ {
		expected, found := c.at(index)*float64(seen.Rows)/float64(c.Rows), seen.at(index+shift)
		sum += (found - expected) * (found - expected) / (found + expected + 1)
	}
	return sum
}

// otherBase says that scored indexes count from another number than those of training, c, or returns "".
func (c *IndexCounts) otherBase(seen *IndexCounts) (cause string) {
	// An index that comes this often is not missed by chance.
	const often = 5
	if c.Rows == 0 || seen.Rows == 0 {
		return ""
	}
	asIs, down, up := c.distance(seen, 0), c.distance(seen, -1), c.distance(seen, 1)
	// Where all indexes are about as common, only the ends of their range tell, and the distances differ by chance.
	noise := 3 * math.Sqrt(float64(len(c.Counts)))
	lowerEnds := seen.at(0) > 0 && c.at(1) >= often && seen.Largest < c.Largest && down < asIs+noise
	higherEnds := c.at(0)*float64(seen.Rows) >= often*float64(c.Rows) && seen.Largest == c.Largest+1 && up < asIs+noise
	clearlyCloser := func(shifted float64) bool { return asIs > 2*shifted+noise+30 }
	const advice = "; each index would stand for its neighbour's feature, so write them with the base of the training data"
	switch {
	case c.at(0) == 0 && (lowerEnds || clearlyCloser(down)):
		return "the indexes count from 0, and those of the training data from 1" + advice
	case seen.at(0) == 0 && (higherEnds || clearlyCloser(up)):
		return "the indexes count from 1, and those of the training data from 0" + advice
	}
	return ""
}

// unseenEntries counts a record's features that the model has no row for. Without the model, it counts those past training's largest.
func (c *Checker) unseenEntries(r *source.Record) (count int) {
	sparse := c.encoder.sparse
	for _, entry := range r.Entries {
		text := r.At(entry.Index)
		switch {
		case entry.Field >= len(sparse) || sparse[entry.Field] == nil:
			count++
		case c.known != nil:
			if !c.known(hash(sparse[entry.Field].seed, text)) {
				count++
			}
		default:
			if index, err := strconv.ParseInt(string(text), 10, 64); err == nil && index > c.enc.Indexes.Largest {
				count++
			}
		}
	}
	return count
}
