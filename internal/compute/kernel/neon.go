package kernel

const neonPanel = 16

// stripNEON computes whole tiles in place, and those at an edge in a buffer, as NEON has no masks.
func stripNEON(c, a, b, start []float32, rows, cols, k, ldc, lda, ldb, ldStart, panelStride int, relu bool) {
	var zeros [neonPanel]float32
	var buffer [tileRows * neonPanel]float32
	for col := 0; col < cols; col += neonPanel {
		panel, width := b[col/neonPanel*panelStride:], min(neonPanel, cols-col)
		from, ldFrom := zeros[:], 0
		if len(start) > 0 {
			from, ldFrom = start[col:], ldStart
		}
		if rows == tileRows && width == neonPanel {
			tileNEON(c[col:], a, panel, from, rows, k, ldc, lda, ldb, ldFrom, relu)
			continue
		}
		copyRows(buffer[:], from, rows, width, neonPanel, ldFrom)
		tileNEON(buffer[:], a, panel, buffer[:], rows, k, neonPanel, lda, ldb, neonPanel, relu)
		copyRows(c[col:], buffer[:], rows, width, ldc, neonPanel)
	}
}

// packNEON leaves stale values past the last column. They reach only sums that are thrown away.
func packNEON(dst, src []float32, rows, cols, ldSrc, panelStride int) {
	for col := 0; col < cols; col += neonPanel {
		copyRows(dst[col/neonPanel*panelStride:], src[col:], rows, min(neonPanel, cols-col), neonPanel, ldSrc)
	}
}

func copyRows(dst, src []float32, rows, cols, ldDst, ldSrc int) {
	for i := range rows {
		copy(dst[i*ldDst:][:cols], src[i*ldSrc:][:cols])
	}
}
