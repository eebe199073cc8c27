package rpc

import (
	"net"
	"testing"
	"time"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/internal/transport/trust"
)

func TestTimeoutsLeaveTheVerdictToLostAfter(t *testing.T) {
	const s = time.Second
	for lostAfter, want := range map[time.Duration]Timeouts{
		0:            {Dial: 5 * s, Handshake: 20 * s, Answer: 10 * s},
		s / 10:       {Dial: 5 * s, Handshake: 20 * s, Answer: 10 * s},
		5 * s:        {Dial: 5 * s, Handshake: 20 * s, Answer: 10 * s},
		8 * s:        {Dial: 8 * s, Handshake: 20 * s, Answer: 16 * s},
		200 * s:      {Dial: 200 * s, Handshake: 400 * s, Answer: 400 * s},
		MaxLostAfter: {Dial: time.Hour, Handshake: 2 * time.Hour, Answer: 2 * time.Hour},
	} {
		network := plain()
		network.SetLostAfter(lostAfter)
		got := network.timeouts()
		if got != want {
			t.Errorf("for %v got %+v, want %+v", lostAfter, got, want)
		}
		if verdict := lostAfter * 8 / 5; got.Dial < lostAfter || got.Handshake <= verdict || got.Answer <= verdict {
			t.Errorf("for %v, %+v could end a connection before the coordinator's verdict", lostAfter, got)
		}
	}
}

func TestTheUsersOwnSecretServesOnlyOnLoopback(t *testing.T) {
	network := plain()
	network.Keys = testkit.Must(trust.FromSecret([]byte("a secret for the tests alone")))
	if err := network.Permit("listening", net.IPv4zero); err != nil {
		t.Errorf("with a secret that was given: %v", err)
	}
	network.UserSecret = "secret"
	if network.Permit("listening", net.IPv4zero) == nil || network.Permit("listening", net.IPv6loopback) != nil {
		t.Error("the user's own secret should permit loopback and nothing else")
	}
}
