// Package trust turns a job's secret, or a user's own certificates, into
// mutual TLS and a key for gossip.
//
// It proves that a peer belongs to the job, and not which node it is: any
// member may do all that any other does, so host names are not checked.
package trust

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"time"
)

const (
	// MinSecret is the fewest bytes of a secret. Anyone who can connect can test guesses offline, so it must be long.
	MinSecret = 16
	// GossipKeyBytes selects AES-256.
	GossipKeyBytes = 32
)

// Keys is what one node proves itself with, and checks others by.
type Keys struct {
	// Gossip is nil with a user's own certificates. The coordinator then hands a key out.
	Gossip []byte

	authority *x509.CertPool
	own       func() *tls.Certificate
}

// FromSecret derives independent keys with HKDF-SHA256. Every node gets the same Ed25519 certificate, which is its own
// authority and is valid at any date.
func FromSecret(secret []byte) (*Keys, error) {
	if len(secret) < MinSecret {
		return nil, fmt.Errorf("the secret has %d bytes, and needs at least %d: make one with `head -c 32 /dev/urandom | base64`",
			len(secret), MinSecret)
	}
	seed, noSeed := hkdf.Key(sha256.New, secret, nil, "muster 1 tls", ed25519.SeedSize)
	gossip, noKey := hkdf.Key(sha256.New, secret, nil, "muster 1 gossip", GossipKeyBytes)
	if err := errors.Join(noSeed, noKey); err != nil {
		return nil, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), DNSNames: []string{"muster"},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
	}
	// Ed25519 draws nothing at random, so all nodes make the same bytes.
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	own := &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
	k := &Keys{Gossip: gossip, authority: x509.NewCertPool(), own: func() *tls.Certificate { return own }}
	k.authority.AddCert(leaf)
	return k, nil
}

// Server returns the settings for a connection that a peer has opened.
func (k *Keys) Server() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"}, SessionTicketsDisabled: true,
		ClientAuth:       tls.RequireAnyClientCert,
		GetCertificate:   func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return k.own(), nil },
		VerifyConnection: func(s tls.ConnectionState) error { return k.verify(s.PeerCertificates, x509.ExtKeyUsageClientAuth) },
	}
}

// Client returns the settings for a connection to a peer.
func (k *Keys) Client() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"},
		// This skips the host name. VerifyConnection checks the chain.
		InsecureSkipVerify:   true,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return k.own(), nil },
		VerifyConnection:     func(s tls.ConnectionState) error { return k.verify(s.PeerCertificates, x509.ExtKeyUsageServerAuth) },
	}
}

// ErrStranger is a peer whose certificate is not one of the job's.
var ErrStranger = errors.New("its secret or certificate is not this job's")

func (k *Keys) verify(chain []*x509.Certificate, usage x509.ExtKeyUsage) error {
	if len(chain) == 0 {
		return ErrStranger
	}
	options := x509.VerifyOptions{Roots: k.authority, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}}
	for _, link := range chain[1:] {
		options.Intermediates.AddCert(link)
	}
	_, err := chain[0].Verify(options)
	if err != nil && k.Gossip != nil {
		// The details of a certificate that the user never saw would only mislead.
		return ErrStranger
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrStranger, err)
	}
	return nil
}
