package kernel

import (
	"sync"
	"unsafe"
)

// A block of b stays in the L2 cache while strips of a, each held in L1, pass over it.
const (
	tileRows  = 6
	cacheLine = 16 // floats

	blockDepth = 256  // rows in a block of b
	blockCols  = 256  // columns in a block of b; a multiple of every panel's width
	bandRows   = 48   // rows of aᵀ transposed at once; a multiple of tileRows and of cacheLine
	smallBlock = 4096 // floats of b that L1 holds however they are laid out
	longRow    = 512  // floats in a row of a from which a walk down its columns misses the caches

	// The extra cache line keeps neighbouring rows and panels out of each other's cache sets.
	bandStride = blockDepth + cacheLine
	packedSize = (blockDepth + 1) * blockCols
)

// A tiler computes matrix products tile by tile, with the kernels of one set.
// A name that starts with ld is the distance between the rows of a matrix.
type tiler struct {
	// panel is the number of columns in a tile.
	panel int
	// masked says that strip reads nothing past b's last column, so b need not be packed.
	masked bool
	// prefetches says that strip asks for b's rows ahead. It then gains little from packing if they are whole cache lines.
	prefetches bool
	// stripTA is strip for an a[k×rows] that is to be transposed. Where c has at most narrowCols columns,
	// that reads a too few times for a transposed copy to pay.
	strip, stripTA stripKernel
	narrowCols     int
	// pack copies src[rows×cols] into contiguous panels that begin panelStride apart.
	pack func(dst, src []float32, rows, cols, ldSrc, panelStride int)
	// transposeWide transposes src[rows×cols] into dst, given at least 8 rows and 8 columns.
	transposeWide func(dst, src []float32, rows, cols, ldDst, ldSrc int)
}

// A stripKernel sets c[rows×cols] = start + a[rows×k]·b[k×cols] for at most tileRows rows, then applies
// ReLU if asked. An empty start is zeros. The panels of b begin panelStride apart.
type stripKernel func(c, a, b, start []float32, rows, cols, k, ldc, lda, ldb, ldStart, panelStride int, relu bool)

var tilers = [...]tiler{
	neon: {panel: neonPanel, strip: stripNEON, pack: packNEON, transposeWide: transposeGo},
	avx2: {
		panel: 16, masked: true, narrowCols: 32,
		strip: stripAVX2, stripTA: stripTAAVX2, pack: packAVX2, transposeWide: transposeAVX2,
	},
	avx512: {
		panel: 64, masked: true, prefetches: true, narrowCols: 64,
		strip: stripAVX512, stripTA: stripTAAVX512, pack: packAVX512, transposeWide: transposeAVX512,
	},
}

// A workspace is large enough for Go to align it to a page.
type workspace struct {
	packed [packedSize]float32
	band   [bandRows * bandStride]float32
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// A block is a part of b, laid out for strip.
type block struct {
	row, col, depth, cols int
	data                  []float32
	ld, panelStride       int
}

// Factors are a part of a, with the kernel that reads its layout. Those for one row of c begin step after those for the row before.
type factors struct {
	strip    stripKernel
	data     []float32
	ld, step int
}

func (t *tiler) multiply(p *product) {
	space := workspaces.Get().(*workspace)
	defer workspaces.Put(space)
	depth, cols := evenShare(p.k, blockDepth, 8), evenShare(p.n, blockCols, t.panel)
	for col := 0; col < p.n; col += cols {
		for row := 0; row < p.k; row += depth {
			b := block{row: row, col: col, depth: min(depth, p.k-row), cols: min(cols, p.n-col)}
			t.layOut(&b, p, space.packed[:])
			switch {
			case !p.transposeA:
				t.strips(p, &b, factors{t.strip, p.a[row:], p.k, p.k}, 0, p.m)
			case p.n <= t.narrowCols && p.m < longRow:
				t.strips(p, &b, factors{t.stripTA, p.a[row*p.m:], p.m, 1}, 0, p.m)
			default:
				for first := 0; first < p.m; first += bandRows {
					rows := min(bandRows, p.m-first)
					t.transpose(space.band[:], p.a[row*p.m+first:], b.depth, rows, bandStride, p.m)
					t.strips(p, &b, factors{t.strip, space.band[:], bandStride, bandStride}, first, rows)
				}
			}
		}
	}
}

// evenShare returns the size, a multiple of unit, that cuts total into the fewest parts
// no larger than limit without leaving a sliver.
func evenShare(total, limit, unit int) int {
	if total <= limit {
		return total
	}
	parts := (total + limit - 1) / limit
	return (total + parts*unit - 1) / (parts * unit) * unit
}

// layOut packs a block of b, or points at it where a copy would not pay.
func (t *tiler) layOut(b *block, p *product, packed []float32) {
	b.data, b.ld, b.panelStride = packed, t.panel, b.depth*t.panel+cacheLine
	switch {
	case p.transposeB:
		for col := 0; col < b.cols; col += t.panel {
			src := p.b[(b.col+col)*p.k+b.row:]
			t.transpose(packed[col/t.panel*b.panelStride:], src, min(t.panel, b.cols-col), b.depth, t.panel, p.k)
		}
	case t.masked && (p.m <= tileRows || b.depth*p.n <= smallBlock), t.prefetches && b.depth*p.n <= packedSize && wholeLines(p.b, p.n):
		b.data, b.ld, b.panelStride = p.b[b.row*p.n+b.col:], p.n, t.panel
	default:
		t.pack(packed, p.b[b.row*p.n+b.col:], b.depth, b.cols, p.n, b.panelStride)
	}
}

// wholeLines reports whether every row of a matrix begins a cache line.
func wholeLines(matrix []float32, cols int) bool {
	return cols%cacheLine == 0 && uintptr(unsafe.Pointer(&matrix[0]))/unsafe.Sizeof(matrix[0])%cacheLine == 0
}

func (t *tiler) transpose(dst, src []float32, rows, cols, ldDst, ldSrc int) {
	if rows < 8 || cols < 8 {
		transposeGo(dst, src, rows, cols, ldDst, ldSrc)
	} else {
		t.transposeWide(dst, src, rows, cols, ldDst, ldSrc)
	}
}

// strips adds a block's share to count rows of c, from row first on. a starts at that row.
func (t *tiler) strips(p *product, b *block, a factors, first, count int) {
	var start []float32
	ldStart := 0
	if len(p.bias) > 0 {
		start = p.bias[b.col:]
	}
	relu := p.relu && b.row+b.depth == p.k
	for i := 0; i < count; {
		rows := min(tileRows, count-i)
		if left := count - i; left > tileRows && left < tileRows+4 {
			rows = 4 // fewer rows have too few independent sums to hide an FMA's latency
		}
		c := p.c[(first+i)*p.n+b.col:]
		if b.row > 0 {
			start, ldStart = c, p.n
		}
		a.strip(c, a.data[i*a.step:], b.data, start, rows, b.cols, b.depth, p.n, a.ld, b.ld, ldStart, b.panelStride, relu)
		i += rows
	}
}
