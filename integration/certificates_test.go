//go:build linux

package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/testing/testkit"
)

type authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
	path string
}

// issue writes NAME.pem and NAME.key. With no signer the certificate is an authority.
func (r *rig) issue(name string, signer *authority, lasts time.Duration, usages ...x509.ExtKeyUsage) *authority {
	r.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testkit.NoError(r.t, err)
	made := &authority{key: key, cert: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-2 * time.Hour), NotAfter: time.Now().Add(lasts),
		IsCA: signer == nil, BasicConstraintsValid: true, ExtKeyUsage: usages,
	}}
	if signer == nil {
		signer = made
	}
	der, err := x509.CreateCertificate(rand.Reader, made.cert, signer.cert, key.Public(), signer.key)
	testkit.NoError(r.t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	testkit.NoError(r.t, err)
	r.write(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	made.path = r.write(name+".pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	return made
}

func (r *rig) withCertificate(name, authorities string) *rig {
	r.env = append(r.env, "MUSTER_TLS_CERT="+r.path(name+".pem"), "MUSTER_TLS_KEY="+r.path(name+".key"), "MUSTER_TLS_CA="+authorities)
	return r
}

func TestAUsersOwnCertificatesStandInForASecret(t *testing.T) {
	r := parallelRig(t)
	ours, theirs := r.issue("ours", nil, time.Hour), r.issue("theirs", nil, time.Hour)
	r.issue("member", ours, time.Hour)
	c := r.withCertificate("member", ours.path).cluster(2, 2, quickly, twoCopies)
	c.pass(steps(0, 20))

	// This one trusts the job, so it is the job that must refuse.
	r.issue("stranger", theirs, time.Hour)
	stranger := r.withCertificate("stranger", r.write("both.pem", testkit.ReadText(ours.path)+testkit.ReadText(theirs.path))).worker()
	stranger.awaitLog("it does not accept this node's secret or certificate")
	c.coordinator.awaitLog("unknown authority")
	r.wantShutOut(r.awaitNodes(2, 2), "")

	r.issue("expired", ours, -time.Hour)
	r.issue("one-sided", ours, time.Hour, x509.ExtKeyUsageServerAuth)
	for name, cause := range map[string]string{
		"stranger": "unknown authority", "expired": "expired", "one-sided": "key usage", "absent": "no such file",
	} {
		testkit.WantText(t, name, r.withCertificate(name, ours.path).worker().wantExit(2).stderr(), name+".pem", cause)
	}

	// Gossip can call a node dead only if it had the key to come alive there.
	frozen := c.workers[0]
	await(t, "gossip to judge a frozen worker", func() bool {
		before := strings.Count(c.coordinator.stderr(), workerLost)
		r.freeze(frozen.pid)
		await(t, "its loss", func() bool { return strings.Count(c.coordinator.stderr(), workerLost) > before })
		r.thaw(frozen.pid)
		c.awaitWorkers(2)
		return strings.Contains(c.coordinator.stderr(), "gossip says that it is dead")
	})
	c.succeed(20)
}
