package launch

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// selfSigned returns a file that serves as certificate, key and authority.
func selfSigned(t *testing.T) string {
	t.Helper()
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	cert, unsigned := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, unencoded := x509.MarshalPKCS8PrivateKey(key)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	path := filepath.Join(t.TempDir(), "all.pem")
	if err := errors.Join(unsigned, unencoded, os.WriteFile(path, text, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAHugeSecretNeverReachesAChildsPipe(t *testing.T) {
	t.Setenv(secretVariable, strings.Repeat("x", 100<<10))
	config := Defaults()
	if err := newProcess(config).secure(); config.exitCode(err) != exitBadConfig {
		t.Errorf("with no certificates, got %v", err)
	}
	file := selfSigned(t)
	config.Access = Access{TLSCert: file, TLSKey: file, TLSCA: file}
	p := newProcess(config)
	if err := p.secure(); err != nil || len(p.secret) > 0 {
		t.Errorf("with certificates, %d bytes would be handed on: %v", len(p.secret), err)
	}
}
