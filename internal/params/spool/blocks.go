package spool

import (
	"os"
	"sync"

	"github.com/muster/muster/internal/storage"
)

const (
	// A file is handed out, and written, in blocks of this size. The unwritten end of one is a hole, which takes no room.
	blockBytes = 256 << 10
	// The kernel cannot drop a page before it has been written out, so a file is synced whenever this much is waiting.
	syncEvery = 8 << 20
)

// blockFile is a file that many Spools share. It is open while any of them has a block, and reuses
// the blocks that they give back. It is safe for concurrent use.
type blockFile struct {
	mu   sync.Mutex
	file *os.File
	// blocks is the file's length, and free holds the offsets of those that are in no chain.
	blocks   int
	free     []int64
	unsynced int
}

// chain is one Spool's blocks. All but the last are full.
type chain struct {
	*blockFile
	// offsets is guarded by the file's lock.
	offsets []int64
}

// write adds a block.
func (c *chain) write(space Space, block []byte) error {
	file, offset, err := c.extend(space)
	if err != nil {
		return err
	}
	if _, err := file.WriteAt(block, offset); err != nil {
		return err
	}
	if c.syncDue(len(block)) {
		return file.Sync()
	}
	return nil
}

func (c *chain) extend(space Space) (file *os.File, offset int64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file == nil {
		if c.file, err = storage.ScratchFile(space.Folder); err != nil {
			return nil, 0, err
		}
	}
	if last := len(c.free) - 1; last >= 0 {
		offset = c.free[last]
		c.free = c.free[:last]
	} else {
		offset = int64(c.blocks) * blockBytes
		c.blocks++
	}
	c.offsets = append(c.offsets, offset)
	return c.file, offset, nil
}

func (f *blockFile) syncDue(written int) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unsynced += written
	if f.unsynced < syncEvery {
		return false
	}
	f.unsynced = 0
	return true
}

// read fills a slice from a position in the chain's content.
func (c *chain) read(into []byte, position int) error {
	c.mu.Lock()
	file, offsets := c.file, c.offsets
	c.mu.Unlock()
	for len(into) > 0 {
		within := position % blockBytes
		n := min(len(into), blockBytes-within)
		if _, err := file.ReadAt(into[:n], offsets[position/blockBytes]+int64(within)); err != nil {
			return err
		}
		into = into[n:]
		position += n
	}
	return nil
}

// release gives the blocks back. It may be called again.
func (c *chain) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.free = append(c.free, c.offsets...)
	c.offsets = nil
	if c.file != nil && len(c.free) == c.blocks {
		// Nothing can read the content any more, so an error loses nothing.
		_ = c.file.Close()
		c.file, c.free = nil, nil
		c.blocks, c.unsynced = 0, 0
	}
}
