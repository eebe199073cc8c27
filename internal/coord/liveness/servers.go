package liveness

import (
	"math"
	"time"

	"github.com/muster/muster/internal/params/client"
)

// maxDoublings bounds the wait of a server that keeps being lost, at 255 times LostAfter.
const maxDoublings = 8

// server is one place in the roster. A server that is lost and comes back gets a new place.
type server struct {
	id    uint64
	place int
	// addr is the one that workers dial. It stays if the server joins again from another.
	addr string
	// session is the server's latest, and may have ended.
	session *session
	lost    bool
	// A waiting server holds no partition, and is not admitted before notBefore.
	waiting   bool
	notBefore time.Duration
	// cutOff counts the beats for which no worker could reach the server.
	cutOff int
	// stalls has an entry for each server from which this one awaits an acknowledgement, by that server's id.
	stalls map[uint64]stall
}

// Enrol gives the next place in the roster to the server with that id, whose session has not ended.
// A late server is one that joins a running job. It waits for an AdmitServer verdict.
func (d *Detector) Enrol(now time.Duration, session, id uint64, late bool) {
	losses := 0
	for _, earlier := range d.servers {
		if earlier.id == id {
			losses++
		}
	}
	// Every loss holds the job up, so from its second loss on a server waits 1, 3, 7... times LostAfter.
	doublings := min(max(losses-1, 0), maxDoublings)
	wait := d.config.LostAfter * time.Duration(1<<doublings-1)
	place := len(d.servers)
	addr := d.sessions[session].node.Addr
	d.servers = append(d.servers, &server{id: id, place: place, addr: addr, waiting: late, notBefore: now + wait})
	d.Rejoin(place, session)
}

// Rejoin gives a new session to the server at a place.
func (d *Detector) Rejoin(place int, session uint64) {
	d.servers[place].session = d.sessions[session]
	d.sessions[session].enrolled = true
}

// Reject takes back a server's admission for good. The server is lost once its session ends.
func (d *Detector) Reject(place int) {
	d.servers[place].waiting = true
	d.servers[place].notBefore = math.MaxInt64
}

// Remove records that the caller has taken a server out of the roster, and ended its session.
func (d *Detector) Remove(place int) {
	s := d.servers[place]
	s.lost = true
	d.Leave(s.session.id)
}

// answers reports whether a server has answered lately. A ping is sent at each beat, so one beat of silence is normal.
func answers(ping client.Health) bool { return ping.Silent <= 1 }

func (d *Detector) judgeServer(now time.Duration, s *server, ping client.Health) {
	switch {
	case s.lost:
	case s.waiting:
		d.judgeNewcomer(now, s, ping)
	case ping.Replaced != nil:
		d.loseServer(s, ping.Replaced.Message)
	case ping.Refused >= refusedAtMost:
		d.loseServer(s, "the server is lost: "+ping.Cause)
	case ping.Cause != "" && s.session.ended && d.dispensable(s):
		// Other copies take over at once. If this is a blip after all, the only cost is to make the server's copies again.
		d.loseServer(s, "the server is lost: "+ping.Cause)
	default:
		if why := d.judgeSilence(s.session, ping.Silent); why != "" {
			d.loseServer(s, "the server is lost: "+why)
		}
	}
}

// judgeNewcomer admits a server only once it has answered, so that an unreachable server cannot hold the job up.
func (d *Detector) judgeNewcomer(now time.Duration, s *server, ping client.Health) {
	switch {
	case ping.Reached && ping.Cause == "" && answers(ping) && now >= s.notBefore:
		s.waiting = false
		d.decide(Verdict{Kind: AdmitServer, Place: s.place})
	case s.session.ended || d.rumouredDead(s.session):
		d.loseServer(s, "the server went before it was taken in")
	}
}

// dispensable reports whether the job could go on if it lost this server too.
func (d *Detector) dispensable(s *server) bool {
	return d.config.Survives(func(place int) bool { return place == s.place || d.servers[place].lost })
}

func (d *Detector) loseServer(s *server, why string) {
	d.Remove(s.place)
	d.decide(Verdict{Kind: LoseServer, Place: s.place, Why: why})
}
