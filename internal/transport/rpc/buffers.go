package rpc

import (
	"math/bits"
	"sync"

	"google.golang.org/grpc/mem"
)

// Buffers recycles message buffers. It does not clear them, which would cost
// a pass over every tensor. They are aligned to 8 bytes.
var Buffers mem.BufferPool = &pool{}

// A buffer may exceed its class's power of two by this much, so that a
// power-of-two tensor with its headers does not take twice the room.
const headroom = 256

type pool struct {
	classes [32]sync.Pool
}

func class(size int) int { return bits.Len(uint(max(size-headroom, 1024) - 1)) }

func (p *pool) Get(size int) *[]byte {
	c := class(size)
	if b, ok := p.classes[c].Get().(*[]byte); ok {
		*b = (*b)[:size]
		return b
	}
	b := make([]byte, size, 1<<c+headroom)
	return &b
}

func (p *pool) Put(b *[]byte) {
	if c := class(cap(*b)); cap(*b) == 1<<c+headroom {
		p.classes[c].Put(b)
	}
}
