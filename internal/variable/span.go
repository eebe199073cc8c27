package variable

// Span returns the first partition that holds a block of a dense variable or counter, and how many do.
func (h Handle) Span(partitions int) (first, count int) {
	return int(h.first), min(max(int(h.size)/minBlock, 1), partitions)
}
