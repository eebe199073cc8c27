package main

// copyAhead is how many floats before their use a copy's source and destination are prefetched. The processor's own
// prefetching stops at the end of each page, and the payloads that are copied lie in small pages.
const copyAhead = 512

func (g *generator) copyResidue() {
	g.kernel("copyResidue", "(dst, src []float32) float32", func() {
		g.eachWithResidue([]string{"dst", "src"}, func(s step) {
			if s.width == g.full {
				s.PREFETCHT0(s.element("src").Offset(copyAhead * floatSize))
				s.PREFETCHT0(s.element("dst").Offset(copyAhead * floatSize))
			}
			s.write("dst", s.read("src", 0))
		})
	})
}
