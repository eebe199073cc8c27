package kafkatest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"time"

	"github.com/muster/muster/internal/testing/testkit"
)

type identity struct {
	certificate     *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM string
}

// newIdentity makes a certificate for 127.0.0.1, or an authority if there is none to sign it.
func newIdentity(name string, authority *identity) *identity {
	id := &identity{key: testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	id.certificate = &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
	}
	if authority == nil {
		authority, id.certificate.IsCA, id.certificate.KeyUsage = id, true, x509.KeyUsageCertSign
	}
	signed := testkit.Must(x509.CreateCertificate(rand.Reader, id.certificate, authority.certificate, id.key.Public(), authority.key))
	id.certPEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))
	id.keyPEM = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: testkit.Must(x509.MarshalPKCS8PrivateKey(id.key))}))
	return id
}

func (b *Broker) writeCertificates() error {
	authority := newIdentity("authority", nil)
	broker, client := newIdentity("broker", authority), newIdentity("client", authority)
	b.CAFile, b.OtherCAFile, b.CertFile, b.KeyFile = b.in("ca.pem"), b.in("other-ca.pem"), b.in("client.pem"), b.in("client-key.pem")
	return errors.Join(
		b.write("ca.pem", authority.certPEM), b.write("other-ca.pem", newIdentity("other", nil).certPEM),
		b.write("broker.pem", broker.keyPEM+broker.certPEM),
		b.write("client.pem", client.certPEM), b.write("client-key.pem", client.keyPEM),
	)
}
