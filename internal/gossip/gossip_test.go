package gossip

import (
	"bytes"
	"net"
	"strconv"
	"testing"
	"time"

	"go.uber.org/zap"
)

func TestOnlyAMemberWithTheKeyJoins(t *testing.T) {
	start := func(session uint64, key []byte) *Member {
		m, err := Start(Config{Session: session, Bind: net.IPv4(127, 0, 0, 1), Key: key, LostAfter: time.Minute, Log: zap.NewNop()})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(m.Close)
		return m
	}
	key := bytes.Repeat([]byte{1}, 32)
	first := start(Coordinator, key)
	for i, other := range [][]byte{nil, bytes.Repeat([]byte{2}, 32), key} {
		m := start(uint64(i+1), other)
		_, err := m.list.Join([]string{net.JoinHostPort("127.0.0.1", strconv.Itoa(first.Port()))})
		if want := bytes.Equal(other, key); (err == nil) != want || m.Alive(Coordinator) != want {
			t.Errorf("with the key %x, joining gave %v", other, err)
		}
	}
}
