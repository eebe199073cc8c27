package node

import (
	"context"
	"net"
	"testing"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/metadata"

	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/internal/transport/rpc"
)

func TestRedialsBackOffAndStayWithinWhatACoordinatorWaitsFor(t *testing.T) {
	const joinTimeout = time.Minute
	for range 1000 {
		pace := newRedialPace()
		calls := 0
		for absence := time.Duration(0); absence < joinTimeout; calls++ {
			left := joinTimeout - absence
			pause := nextPause(pace.NextBackOff(), 0, left)
			if bound := PauseAfter(absence); pause > bound+time.Microsecond || bound > LongestPause {
				t.Fatalf("after %v a node pauses for %v, and a coordinator expects at most %v", absence, pause, bound)
			}
			if pause >= left && left > firstPause {
				t.Fatalf("the last call comes %v before the join timeout", left)
			}
			absence += pause
		}
		if calls > 65 {
			t.Fatalf("a node calls %d times in a minute", calls)
		}
	}
	if pause := PauseAfter(300 * time.Millisecond); pause > 200*time.Millisecond {
		t.Errorf("a prompt restart may be found %v late", pause)
	}
}

func TestANodeWhoseCallWaitedAtAnOpenPortCallsAgainAtOnce(t *testing.T) {
	if pause := nextPause(LongestPause, 20*time.Second, time.Minute); pause > firstPause {
		t.Errorf("it pauses for %v", pause)
	}
}

func TestAbsenceReachesTheCoordinator(t *testing.T) {
	sent, _ := metadata.FromOutgoingContext(withAbsence(t.Context(), 1500*time.Millisecond))
	for want, header := range map[time.Duration]metadata.MD{1500 * time.Millisecond: sent, 0: metadata.Pairs(absenceKey, "soon")} {
		if got := Absence(metadata.NewIncomingContext(t.Context(), header)); got != want {
			t.Errorf("%v gives %v, want %v", header, got, want)
		}
	}
}

func TestOnlyASilentCoordinatorIsGivenUp(t *testing.T) {
	network := &rpc.Network{Log: zap.NewNop(), Meter: new(meter.Meter)}
	// A port that no one serves is what a frozen process leaves.
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	conn := testkit.Must(network.DialCoordinator(listener.Addr().String()))
	defer conn.Close()
	if !awaitSilence(t.Context(), conn, time.Millisecond, time.Millisecond) {
		t.Error("a frozen coordinator was not given up")
	}
	server := network.NewServer(time.Minute)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	session, hangUp := context.WithCancel(t.Context())
	time.AfterFunc(50*time.Millisecond, hangUp)
	if awaitSilence(session, conn, time.Millisecond, time.Minute) {
		t.Error("a coordinator that answers was given up")
	}
}
