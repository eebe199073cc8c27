package gossip

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"io"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/testing/testkit"
)

func start(t *testing.T, session uint64, key []byte) *Member {
	t.Helper()
	m, err := Start(Config{Session: session, Bind: net.IPv4(127, 0, 0, 1), Key: key, LostAfter: time.Minute, Log: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Close)
	return m
}

func (m *Member) addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(m.Port())) }

// The message is what a member could have sent, but for the byte that is not authenticated. Its last byte would pass for too much padding.
func TestAMessageWithItsVersionChangedCrashesNothing(t *testing.T) {
	key := bytes.Repeat([]byte{1}, 32)
	first, label := start(t, Coordinator, key), []byte("muster 0 0")
	gcm := testkit.Must(cipher.NewGCM(testkit.Must(aes.NewCipher(key))))
	nonce, plain := make([]byte, gcm.NonceSize()), bytes.Repeat([]byte{0xff}, 32)
	const hasLabel, encrypted = 244, 10
	length := byte(1 + len(nonce) + len(plain) + gcm.Overhead())
	for network, prefix := range map[string][]byte{"udp": nil, "tcp": {encrypted, 0, 0, 0, length}} {
		conn := testkit.Must(net.Dial(network, first.addr()))
		defer conn.Close()
		sealed := gcm.Seal(nil, nonce, plain, slices.Concat(prefix, label))
		testkit.Must(conn.Write(slices.Concat([]byte{hasLabel, byte(len(label))}, label, prefix, []byte{unsafeVersion}, nonce, sealed)))
		if network == "tcp" {
			_, _ = io.Copy(io.Discard, conn)
		}
	}
	// An answer to a ping shows that the packet before it has been dealt with.
	testkit.Must(start(t, 1, key).list.Ping("0", testkit.Must(net.ResolveUDPAddr("udp", first.addr()))))
}

func TestOnlyAMemberWithTheKeyJoins(t *testing.T) {
	key := bytes.Repeat([]byte{1}, 32)
	first := start(t, Coordinator, key)
	for i, other := range [][]byte{nil, bytes.Repeat([]byte{2}, 32), key} {
		m := start(t, uint64(i+1), other)
		_, err := m.list.Join([]string{first.addr()})
		if want := bytes.Equal(other, key); (err == nil) != want || m.Alive(Coordinator) != want {
			t.Errorf("with the key %x, joining gave %v", other, err)
		}
	}
}
