package shard

// BacklogBytes is for the tests of package shard_test.
const BacklogBytes = backlogBytes

// Backlog returns the bytes of the pushes that the shard has yet to apply.
func (s *Shard) Backlog() (bytes int) {
	s.eachAsItIs(func(_ int, p *partition) { bytes += len(p.backlog) })
	return bytes
}
