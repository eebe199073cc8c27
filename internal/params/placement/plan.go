package placement

import (
	"cmp"
	"slices"

	"github.com/muster/muster/internal/pb"
)

// Move gives one partition a new list of copies, the primary first. At most one of them is on a new server.
type Move struct {
	Partition int
	Copies    []uint32
}

// Next returns the most urgent move, if the map needs any: a missing copy, then
// one on a server that is leaving, then better spread, then an even load.
func Next(m *pb.Map, roster []Server, replicas int) (Move, bool) {
	p := newPlanner(m, roster)
	p.replicas = min(replicas, len(p.staying))
	for _, improve := range []func([]uint32) []uint32{p.complete, p.evacuate, p.diversify, p.level, p.balancePrimaries} {
		for i, partition := range m.Partitions {
			if copies := improve(partition.Copies); copies != nil {
				return Move{i, copies}, true
			}
		}
	}
	return Move{}, false
}

type planner struct {
	roster            []Server
	replicas          int
	staying           []int
	copies, primaries []int
	// most is the highest count of copies from which one could go elsewhere. It is worked out when first needed.
	most int
	m    *pb.Map
}

func newPlanner(m *pb.Map, roster []Server) *planner {
	p := &planner{m: m, roster: roster, most: -1}
	p.copies, p.primaries = Count(m)
	for place, server := range roster {
		if IsMember(m, place) && !server.Leaving && server.Lost == nil {
			p.staying = append(p.staying, place)
		}
	}
	return p
}

// apart scores how far a place is from some copies: 3 in another zone, 1 on another host only.
func (p *planner) apart(place int, from []uint32) (score int) {
	for _, other := range from {
		a, b := p.roster[place], p.roster[other]
		if a.Zone != b.Zone {
			score += 2
		}
		if a.Zone != b.Zone || a.Host != b.Host {
			score++
		}
	}
	return score
}

// bestHome returns the best place for a new copy, or -1. It excludes the places in taken, and prefers the one furthest
// from those in beside, and then the emptiest.
func (p *planner) bestHome(beside, taken []uint32) int {
	best := -1
	for i := range p.staying {
		// Ties go to the servers after the primary. Otherwise a server could end up the emptiest just when only its own
		// partitions are left to place.
		place := p.staying[(i+int(taken[0])+1)%len(p.staying)]
		if !slices.Contains(taken, uint32(place)) &&
			(best < 0 || cmp.Or(p.apart(best, beside)-p.apart(place, beside), p.copies[place]-p.copies[best]) < 0) {
			best = place
		}
	}
	return best
}

func without(copies []uint32, i int) []uint32 { return slices.Delete(slices.Clone(copies), i, i+1) }

func replaced(copies []uint32, i, place int) []uint32 {
	return slices.Replace(slices.Clone(copies), i, i+1, uint32(place))
}

func (p *planner) complete(copies []uint32) []uint32 {
	if len(copies) >= p.replicas {
		return nil
	}
	return append(slices.Clone(copies), uint32(p.bestHome(copies, copies)))
}

// evacuate moves a copy off a server that is leaving. It also drops surplus copies, as after a restart with fewer replicas.
func (p *planner) evacuate(copies []uint32) []uint32 {
	i := slices.IndexFunc(copies, func(place uint32) bool { return p.roster[place].Leaving })
	switch {
	case len(p.staying) == 0:
		return nil
	case i < 0 && len(copies) > p.replicas:
		return without(copies, len(copies)-1)
	case i < 0:
		return nil
	}
	if target := p.bestHome(without(copies, i), copies); target >= 0 {
		return replaced(copies, i, target)
	}
	return without(copies, i)
}

// alternatives calls visit for each copy, with the best other place for it and how much further apart the copies would
// then be. It returns the copies after the first move that visit accepts, or nil.
func (p *planner) alternatives(copies []uint32, visit func(i, target, gain int) bool) []uint32 {
	// Moving a primary pauses its partition, so the others come first.
	for i, place := range slices.Backward(copies) {
		rest := without(copies, i)
		if target := p.bestHome(rest, copies); target >= 0 && visit(i, target, p.apart(target, rest)-p.apart(int(place), rest)) {
			return replaced(copies, i, target)
		}
	}
	return nil
}

func (p *planner) diversify(copies []uint32) []uint32 {
	if len(copies) == 1 {
		return nil
	}
	return p.alternatives(copies, func(_, _, gain int) bool { return gain > 0 })
}

// level evens out the number of copies on each server. It takes from the fullest first, so that no partition moves twice.
func (p *planner) level(copies []uint32) []uint32 {
	evens := func(from uint32, target, gain int) bool { return gain == 0 && p.copies[from] > p.copies[target]+1 }
	if p.most < 0 {
		p.most = 0
		for _, partition := range p.m.Partitions {
			p.alternatives(partition.Copies, func(i, target, gain int) bool {
				if from := partition.Copies[i]; evens(from, target, gain) {
					p.most = max(p.most, p.copies[from])
				}
				return false
			})
		}
	}
	if p.most == 0 {
		return nil
	}
	return p.alternatives(copies, func(i, target, gain int) bool { return p.copies[copies[i]] == p.most && evens(copies[i], target, gain) })
}

// balancePrimaries evens out the number of primaries on each server. It moves no data.
func (p *planner) balancePrimaries(copies []uint32) []uint32 {
	for i, place := range copies {
		if !p.roster[place].Leaving && p.primaries[copies[0]] > p.primaries[place]+1 {
			swapped := slices.Clone(copies)
			swapped[0], swapped[i] = place, copies[0]
			return swapped
		}
	}
	return nil
}
