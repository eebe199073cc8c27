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
	pem, err := os.ReadFile(authority)
	if err != nil {
		return nil, err
	}
	k := &Keys{authority: x509.NewCertPool()}
	if !k.authority.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", authority)
	}
	var lastGood atomic.Pointer[tls.Certificate]
	var failing atomic.Bool
	reload := func() error {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return fmt.Errorf("%s and %s: %w", cert, key, err)
		}
		if err := k.checkOwnChain(pair.Certificate); err != nil {
			return fmt.Errorf("%s must be signed by %s, for use by both servers and clients: %w", cert, authority, err)
		}
		lastGood.Store(&pair)
		return nil
	}
	k.own = func() *tls.Certificate {
		if err := reload(); err == nil {
			failing.Store(false)
		} else if !failing.Swap(true) {
			warn(err)
		}
		return lastGood.Load()
	}
	if err := reload(); err != nil {
		return nil, err
	}
	return k, nil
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
