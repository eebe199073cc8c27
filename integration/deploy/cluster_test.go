//go:build linux && deploy

package deploy

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/muster/muster/internal/testing/testkit"
)

const (
	apiServer = "https://127.0.0.1:6443"
	core      = "/api/v1/namespaces/default/"
)

var kubernetesPrograms = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "chroot"}

// object is JSON that is only sent.
type object = map[string]any

// cluster is a real API server and controller manager. The test itself stands in for the kubelet.
type cluster struct {
	*site
	client *http.Client
	token  string
	pods   []*container
}

func (s *site) startKubernetes() *cluster {
	c := &cluster{site: s, token: rand.Text()}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testkit.NoError(s.T, err)
	der, err := x509.MarshalECPrivateKey(key)
	testkit.NoError(s.T, err)
	keyFile := s.write("accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})))
	s.start("etcd", nil, "etcd", "--data-dir=/run/etcd", "--log-level=error")
	s.start("kube-apiserver", nil, "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--cert-dir="+s.path("certs"),
		"--bind-address=127.0.0.1", "--advertise-address="+gateway, "--service-cluster-ip-range=10.78.0.0/24",
		"--token-auth-file="+s.write("tokens", c.token+",test,test,system:masters\n"), "--authorization-mode=RBAC",
		"--service-account-issuer="+apiServer, "--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile)
	authority, roots := s.path("certs/apiserver.crt"), x509.NewCertPool()
	s.await("the API server's certificate", func() bool { return strings.Count(testkit.ReadText(authority), "END CERTIFICATE") == 2 })
	roots.AppendCertsFromPEM([]byte(testkit.ReadText(authority)))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "kubernetes"}}
	c.client = &http.Client{Timeout: patience, Transport: transport}
	s.await("the API server", func() bool {
		return c.call(http.MethodGet, "/readyz", nil, nil) == nil && c.call(http.MethodGet, core, nil, nil) == nil
	})
	config := s.write("kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test,
 clusters: [{name: test, cluster: {server: %q, certificate-authority: %q, tls-server-name: kubernetes}}],
 users: [{name: test, user: {token: %q}}], contexts: [{name: test, context: {cluster: test, user: test}}]}`, apiServer, authority, c.token))
	s.Setenv("KUBECONFIG", config)
	s.start("kube-controller-manager", nil, "kube-controller-manager", "--kubeconfig="+config, "--leader-elect=false", "--secure-port=0",
		"--controllers=job,endpointslice,serviceaccount")
	// The pods must pass the strictest of the Pod Security Standards.
	labels := object{"pod-security.kubernetes.io/enforce": "restricted", "pod-security.kubernetes.io/warn": "restricted"}
	c.send(http.MethodPatch, core, object{"metadata": object{"labels": labels}})
	c.send(http.MethodPost, "/api/v1/nodes", object{"metadata": object{"name": nodeName}})
	s.await("the controller manager", func() bool { return c.call(http.MethodGet, core+"serviceaccounts/default", nil, nil) == nil })
	s.step = c.syncPods
	return c
}

func (c *cluster) call(method, path string, body object, reply any) error {
	var encoded []byte
	if body != nil {
		var err error
		encoded, err = json.Marshal(body)
		testkit.NoError(c.T, err)
	}
	request, err := http.NewRequest(method, apiServer+strings.TrimSuffix(path, "/"), bytes.NewReader(encoded))
	testkit.NoError(c.T, err)
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	}
	response, err := c.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text)
	case err != nil || reply == nil:
		return err
	}
	return json.Unmarshal(text, reply)
}

func (c *cluster) send(method, path string, body object) {
	c.Helper()
	testkit.NoError(c.T, c.call(method, path, body, nil))
}

func get[T any](c *cluster, path string) (reply T) {
	c.Helper()
	testkit.NoError(c.T, c.call(http.MethodGet, path, nil, &reply))
	return reply
}

func list[T any](c *cluster, path string) []T {
	c.Helper()
	return get[struct{ Items []T }](c, path).Items
}

// deploy does what the head of the manifests says, and applies them. Unknown fields and warnings are errors.
func (c *cluster) deploy(t *training, system string, flags ...string) {
	c.Helper()
	manifests := t.deploy(system, append(flags, "--image=example.com/muster:test", "--volume="+claimName+":"+c.path("shared"))...)
	_, makeSecret, _ := strings.Cut(manifests, "\n#   ")
	makeSecret, _, _ = strings.Cut(makeSecret, "\n")
	if c.call(http.MethodGet, core+"secrets/"+t.name, nil, nil) != nil {
		c.run("sh", "-c", makeSecret)
	}
	c.feed(manifests, "kubectl", "apply", "--validate=strict", "--warnings-as-errors", "-f", "-")
}

// evict does to a job's coordinator what draining its node would.
func (c *cluster) evict(name string) {
	c.Helper()
	pods := c.podsOf(name, "coordinator")
	last := pods[len(pods)-1]
	eviction := object{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": object{"name": last.Metadata.Name}}
	c.send(http.MethodPost, last.path()+"/eviction", eviction)
}
