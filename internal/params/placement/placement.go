// Package placement decides which servers hold each partition. It only computes maps. The coordinator's package
// recovery stores them and carries them out.
//
// A server is known by its place in the generation's roster, which is also its
// place in that generation's maps. Maps are shared, so none is changed in place.
package placement

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
)

// Server is an entry of the roster.
type Server struct {
	ID   uint64
	Addr string
	// A partition's copies go to different zones if they can, and else to different hosts.
	Zone, Host string
	// Waiting is set if the server may not join the map yet, and Leaving if it wants to hand its partitions over.
	Waiting, Leaving bool
	// Lost is why the server was lost, or nil. It is never cleared.
	Lost *fault.Error
}

// IsMember reports whether the server at a place belongs to a map.
func IsMember(m *pb.Map, place int) bool {
	return place < len(m.GetServers()) && m.Servers[place].Incarnation != 0
}

// Primaries returns the place of the server that answers for each partition.
func Primaries(m *pb.Map) []uint32 {
	primaries := make([]uint32, len(m.Partitions))
	for i, p := range m.Partitions {
		primaries[i] = p.Copies[0]
	}
	return primaries
}

// Count returns how many copies each place holds, and how many of them are primaries.
func Count(m *pb.Map) (copies, primaries []int) {
	copies, primaries = make([]int, len(m.Servers)), make([]int, len(m.Servers))
	for _, p := range m.Partitions {
		for _, place := range p.Copies {
			copies[place]++
		}
		if len(p.Copies) > 0 {
			primaries[p.Copies[0]]++
		}
	}
	return copies, primaries
}

// Draft returns a copy of a map to change, under a version that no other draft has had.
func Draft(m *pb.Map, version uint64) *pb.Map {
	draft := proto.CloneOf(m)
	draft.Version = version
	return draft
}

// Admit adds a server to a draft, with no partition. The incarnation distinguishes this membership from others of the
// same process.
func Admit(draft *pb.Map, place int, server Server) {
	for len(draft.Servers) <= place {
		draft.Servers = append(draft.Servers, &pb.Map_Server{})
	}
	draft.Servers[place] = &pb.Map_Server{Id: server.ID, Addr: server.Addr, Incarnation: draft.Version}
}

// Initial deals all partitions out to a roster, for a restore.
func Initial(roster []Server, partitions, replicas int, version uint64) *pb.Map {
	m := &pb.Map{Version: version}
	for place, server := range roster {
		Admit(m, place, server)
	}
	for i := range partitions {
		m.Partitions = append(m.Partitions, &pb.Map_Partition{Copies: []uint32{uint32(i % len(roster))}})
	}
	p := newPlanner(m, roster)
	for range replicas - 1 {
		for _, partition := range m.Partitions {
			if target := p.bestHome(partition.Copies, partition.Copies); target >= 0 {
				partition.Copies = append(partition.Copies, uint32(target))
				p.copies[target]++
			}
		}
	}
	return m
}

// Orphan looks for a partition whose copies are all on servers that are gone. It returns its primary's place, or -1.
func Orphan(m *pb.Map, gone func(place int) bool) int {
	for _, p := range m.Partitions {
		if !slices.ContainsFunc(p.Copies, func(place uint32) bool { return !gone(int(place)) }) {
			return int(p.Copies[0])
		}
	}
	return -1
}

// Remove takes the servers that are gone out of a draft, which must have no [Orphan]. Where a primary is gone, one copy
// is promoted and the others are dropped, since they may differ in pushes that were never acknowledged.
func Remove(draft *pb.Map, gone func(place int) bool) {
	for _, p := range draft.Partitions {
		promote := gone(int(p.Copies[0]))
		p.Copies = slices.DeleteFunc(p.Copies, func(place uint32) bool { return gone(int(place)) })
		if promote {
			p.Copies, p.Since = p.Copies[:1], draft.Version
		}
	}
	for place := range draft.Servers {
		if gone(place) {
			draft.Servers[place] = &pb.Map_Server{}
		}
	}
}

// Inherit renumbers an earlier generation's map for a new roster. places gives
// each old place its new one, or -1. It returns nil if a partition has no copy left.
func Inherit(old *pb.Map, places []int, roster []Server, version uint64) *pb.Map {
	missing := func(place int) bool { return places[place] < 0 }
	if Orphan(old, missing) >= 0 {
		return nil
	}
	m := Draft(old, version)
	Remove(m, missing)
	m.Servers = nil
	for was, place := range places {
		if place >= 0 {
			Admit(m, place, roster[place])
			m.Servers[place].Incarnation = old.Servers[was].Incarnation
		}
	}
	for _, p := range m.Partitions {
		for i, was := range p.Copies {
			p.Copies[i] = uint32(places[was])
		}
	}
	return m
}
