package trust

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
)

// FromFiles uses a user's own PEM files. The certificate and its key are read again
// for each connection, so they can be renewed in place. The authority is read once.
// A renewal that cannot be used is passed to warn, and the last good one stays.
func FromFiles(cert, key, authority string, warn func(error)) (*Keys, error) {
	pool, err := ReadAuthority(authority)
	if err != nil {
		return nil, err
	}
	k := &Keys{authority: pool}
	check := func(chain [][]byte) error {
		if err := k.checkOwnChain(chain); err != nil {
			return fmt.Errorf("%s must be signed by %s, for use by both servers and clients: %w", cert, authority, err)
		}
		return nil
	}
	k.own, err = Renewable(cert, key, check, warn)
	if err != nil {
		return nil, err
	}
	return k, nil
}

// ReadAuthority reads a PEM file of certificates.
func ReadAuthority(path string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, nil
}

// Renewable returns a function that reads a certificate and its key again at each call.
// A renewal that cannot be read, or that check refuses, is passed to warn, and the last good one stays.
func Renewable(cert, key string, check func(chain [][]byte) error, warn func(error)) (func() *tls.Certificate, error) {
	var lastGood atomic.Pointer[tls.Certificate]
	var failing atomic.Bool
	reload := func() error {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return fmt.Errorf("%s and %s: %w", cert, key, err)
		}
		if err := check(pair.Certificate); err != nil {
			return err
		}
		lastGood.Store(&pair)
		return nil
	}
	current := func() *tls.Certificate {
		if err := reload(); err == nil {
			failing.Store(false)
		} else if !failing.Swap(true) {
			warn(err)
		}
		return lastGood.Load()
	}
	return current, reload()
}

// checkOwnChain checks this node's own chain as its peers will.
func (k *Keys) checkOwnChain(encoded [][]byte) error {
	chain := make([]*x509.Certificate, len(encoded))
	for i, der := range encoded {
		var err error
		if chain[i], err = x509.ParseCertificate(der); err != nil {
			return err
		}
	}
	err := cmp.Or(k.verify(chain, x509.ExtKeyUsageServerAuth), k.verify(chain, x509.ExtKeyUsageClientAuth))
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok {
		return invalid
	} else if unknown, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return unknown
	}
	return err
}
