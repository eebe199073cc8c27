package sim

import (
	"cmp"
	"slices"

	"github.com/muster/muster/internal/compute/shm"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pserver/shard"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
)

// This file carries a worker's requests, in their messages or in shared memory. Any bytes that a receiver may no longer
// read are overwritten at once, so whatever it has kept without copying spoils the result.

// Arenas are so small that they are sometimes full, and a payload then travels in its message.
const workerArenaBytes, forwardArenaBytes = 2 << 10, 20 << 10

// sharing is one stream's shared memory, as each end sees it. Both are nil if the stream has none.
type sharing struct {
	arena   *shm.Arena
	mapping shm.Mapping
}

func (w *world) newSharing(bytes int) *sharing {
	if !w.sharedMemory {
		return &sharing{}
	}
	memory := frame.Aligned(make([]byte, bytes))
	return &sharing{shm.Over(memory), memory}
}

// scribble leaves what would pass for floats, keys and counts, but wrong ones.
func scribble(memory []byte) {
	for i := range memory {
		memory[i] = 0x42
	}
}

// served is a server's answer to one sending. What was read lies in the reply, or in that sending's region.
type served struct {
	to       *sending
	reply    []byte
	inRegion bool
	err      *fault.Error
}

// sending is one trip of a request down one stream.
type sending struct {
	shardtest.Request
	*sharing
	// message is only the header if the request has a region.
	message []byte
	region  shm.Region
	// arrived is set once the server has the message, as a stream repeats nothing.
	arrived bool
}

// send writes a request for the session's current stream to its server.
func (s *session) send(r shardtest.Request) *sending {
	w := s.coordinator.world
	if s.streams[r.Server] == nil {
		s.streams[r.Server] = w.newSharing(workerArenaBytes)
	}
	sent := &sending{Request: r, sharing: s.streams[r.Server], message: r.Message}
	var parsed frame.Request
	if _, err := parsed.Parse(frame.Aligned(r.Message)); err != nil {
		panic(err)
	}
	ops := r.Message[frame.HeaderSize:]
	region, shared := sent.arena.Alloc(len(ops) + parsed.Wanted)
	if w.tearsFrame && parsed.Shares[0].Kind.Writes() && w.chance(50) {
		// The half that is written stays in memory which the server has mapped. Half a message is never delivered.
		copy(region.Bytes, ops[:len(ops)/2])
		w.tearsFrame, s.worker.dead = false, true
		w.tell(s.worker, "dies with a frame half written")
		return nil
	}
	if shared {
		copy(region.Bytes, ops)
		parsed.OpsAt, parsed.ReplyAt = region.At, region.At+uint32(len(ops))
		sent.region, sent.message = region, frame.Memory(&parsed.Header)
		w.sharedRequests++
	}
	return sent
}

// abandon gives up on a request's answer, which ends its stream. The server may still serve what it was sent.
func (s *session) abandon(sent *sending) {
	sent.arena.Close()
	if s.streams[sent.Server] == sent.sharing {
		delete(s.streams, sent.Server)
	}
}

// serve runs on the server. A message that comes again stands for one that an earlier stream carried whole.
func (sent *sending) serve(s *server, answer func(served)) {
	message := sent.message
	if sent.arrived {
		message = sent.Message
	}
	sent.arrived = true
	message = frame.Aligned(slices.Clone(message))
	var request frame.Request
	if _, err := request.ParseShared(message, sent.mapping); err != nil {
		panic(err)
	}
	got, read := served{to: sent, inRegion: request.IsShared()}, message
	var room []byte
	if got.inRegion {
		room, _ = request.Room(sent.mapping)
		read = sent.region.Bytes[:request.Bytes]
	} else {
		room = frame.Aligned(make([]byte, request.Wanted))
		got.reply = room
	}
	var pending shard.PendingAcks
	refusal := s.Serve(&request, room, &pending)
	s.awaitAcks(pending, func(failed *fault.Error) {
		scribble(read)
		got.err = cmp.Or(failed, refusal)
		answer(got)
	})
}

// receive runs on the worker. It reads a reply, and frees the region that held it.
func (got served) receive() {
	sent, reply := got.to, got.reply
	if got.inRegion {
		reply = sent.region.Bytes[len(sent.Message)-frame.HeaderSize:]
	}
	if got.err == nil {
		sent.Scatter(reply)
	}
	if got.inRegion {
		scribble(sent.region.Bytes)
		sent.region.Free()
	}
}
