package kafka

import (
	"encoding/json"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
)

const (
	// version is that of a stored cursor and of a stored range.
	version = 1
	// mostProblems bounds the losses that a cursor remembers.
	mostProblems = 5
)

// cursor is how far a job has cut a topic into ranges. A change has the same form, with only the partitions that moved.
type cursor struct {
	Version int                `json:"version"`
	Topic   string             `json:"topic"`
	TopicID string             `json:"topic_id"`
	Places  map[int32]position `json:"places"`
	// Problems name the latest losses that kafka.lost_records let pass.
	Problems []string `json:"problems,omitempty"`
}

// position is a job's place in a partition.
type position struct {
	Next int64 `json:"next"`
	// Witness is the offset after the last row, or 0, and Sum is that row's checksum. They show a log that was truncated and has grown.
	Witness int64  `json:"witness,omitempty"`
	Sum     uint32 `json:"sum,omitempty"`
}

func (c cursor) begun() bool { return c.Topic != "" }

// after returns c moved by a change. The positions of one topic mean nothing in another, and a change that brings another has them all.
func (c cursor) after(change cursor) cursor {
	moved := change
	moved.Places = map[int32]position{}
	if c.TopicID == change.TopicID {
		maps.Copy(moved.Places, c.Places)
	}
	maps.Copy(moved.Places, change.Places)
	moved.Problems = slices.Concat(c.Problems, change.Problems)
	moved.Problems = moved.Problems[max(len(moved.Problems)-mostProblems, 0):]
	return moved
}

// where says which records a range has.
type where struct {
	Version int    `json:"version"`
	TopicID string `json:"topic_id"`
	Spans   []span `json:"spans"`
}

// span is the rows that a range has of one partition. There is at least one.
type span struct {
	Partition int32 `json:"partition"`
	From      int64 `json:"from"`
	// Runs counts offsets that are rows and offsets that are not, in turn. So From 10 and Runs [2 1 3] are 10, 11, 13, 14 and 15.
	Runs []int64 `json:"runs"`
	// Bytes is the size of the rows' values, and Sum adds up their checksums.
	Bytes int64  `json:"bytes"`
	Sum   uint32 `json:"sum"`
	// Oldest and Newest bound their timestamps, in milliseconds.
	Oldest int64 `json:"oldest"`
	Newest int64 `json:"newest"`
}

func newSpan(partition int32, marks []mark) span {
	s := span{Partition: partition, From: marks[0].offset, Runs: []int64{0}, Oldest: marks[0].time, Newest: marks[0].time}
	next := s.From
	for _, m := range marks {
		if m.offset > next {
			s.Runs = append(s.Runs, m.offset-next, 0)
		}
		s.Runs[len(s.Runs)-1]++
		next = m.offset + 1
		s.Bytes += int64(m.bytes)
		s.Sum += m.sum
		s.Oldest, s.Newest = min(s.Oldest, m.time), max(s.Newest, m.time)
	}
	return s
}

// offsets lists those of the rows.
func (s span) offsets() (all []int64) {
	next := s.From
	for i, run := range s.Runs {
		for offset := next; i%2 == 0 && offset < next+run; offset++ {
			all = append(all, offset)
		}
		next += run
	}
	return all
}

// encode cannot fail, as what is stored is plain data.
func encode(stored any) []byte {
	text, _ := json.Marshal(stored)
	return text
}

func decode[T cursor | where](text []byte) (stored T, err error) {
	var head struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(text, &head); err != nil || head.Version != version {
		return stored, fault.Because(fault.UnknownVersion, codes.FailedPrecondition,
			"the job's place in its stream is not one in a topic, or was stored by a later release")
	}
	err = json.Unmarshal(text, &stored)
	return stored, err
}
