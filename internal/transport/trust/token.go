package trust

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
)

const minTokenBytes, maxTokenBytes = 16, 1024

// ReadToken returns the token in the file that a flag names, or else the one in a variable of the environment, or else "".
func ReadToken(flag, path, variable string) (string, error) {
	source, token := variable, os.Getenv(variable)
	if path != "" {
		source = flag
		file, err := os.Open(path)
		if err != nil {
			return "", fmt.Errorf("%s: %w", source, err)
		}
		defer file.Close()
		text, err := io.ReadAll(io.LimitReader(file, 2*maxTokenBytes))
		if err != nil {
			return "", fmt.Errorf("%s: %w", source, err)
		}
		token = string(text)
	} else if token == "" {
		return "", nil
	}
	token = strings.TrimSpace(token)
	if len(token) < minTokenBytes || len(token) > maxTokenBytes {
		return "", fmt.Errorf(
			"%s: a token must have from %d to %d bytes, such as those of `openssl rand -hex 16`", source, minTokenBytes, maxTokenBytes)
	}
	return token, nil
}

// IsToken compares in constant time. An empty offer is never right.
func IsToken(offered, token string) bool {
	// Digests have one length, so the comparison does not give away the token's.
	got, want := sha256.Sum256([]byte(offered)), sha256.Sum256([]byte(token))
	return offered != "" && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// IsLoopback reports whether a host, which may have a port, is localhost or a loopback address. It asks no resolver.
func IsLoopback(hostPort string) bool {
	host := HostOf(hostPort)
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// HostOf returns a host without its port and brackets.
func HostOf(hostPort string) string {
	if host, _, err := net.SplitHostPort(hostPort); err == nil {
		return host
	}
	return strings.Trim(hostPort, "[]")
}
