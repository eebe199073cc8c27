//go:build linux

package integration

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/muster/muster/internal/testing/testkit"
)

const servingToken = "0123456789abcdef-serving"

// served is a muster serve.
type served struct {
	*process
	addr string
}

func (r *rig) serve(dir string, flags ...string) served {
	r.t.Helper()
	addr := r.freeAddr()
	p := r.start("muster", append([]string{"serve", dir, "--listen=" + addr, "--drain-delay=0s"}, flags...)...)
	await(r.t, "muster serve to listen", func() bool { return strings.Contains(p.stdout(), "serving") || !p.running() })
	wantRunning(r.t, p)
	return served{p, addr}
}

// needClients returns a Python that has the protocol's real clients. They need versions of other packages that the other tests do not use.
func needClients(t *testing.T) string {
	t.Helper()
	python := os.Getenv("MUSTER_CLIENTS_PYTHON")
	if python == "" {
		testkit.SkipOrFail(t, "set MUSTER_CLIENTS_PYTHON to a Python that has PyTorch and what .ci/clients.txt lists")
	}
	return python
}

// visits has a column of each kind. With one user, it also has a missing price.
func visits(rows, users int) string {
	random := rand.New(rand.NewPCG(uint64(rows), 0))
	text := "user,site,price,tags,new,answer\n"
	for row := range rows {
		user, site, price := random.IntN(users), random.IntN(5), fmt.Sprintf("%.2f", random.Float64())
		if users == 1 && row == 3 {
			price = ""
		}
		text += fmt.Sprintf("%d,Zürich %d,%s,t%d|t%d,%t,%s\n", 1<<53+1+user, site, price, random.IntN(5), random.IntN(5), row%2 == 0,
			[]string{"yes", "no", "later"}[(user+site+row%2)%3])
	}
	return text
}

func TestTheProtocolsOwnClientsGetTheScoresOfPredict(t *testing.T) {
	python := needClients(t)
	r := parallelRig(t)
	r.write("visits.csv", visits(1000, 4))
	rows := r.write("new.csv", visits(12, 1))
	r.start("muster", "run", "--train=visits.csv", "--label=answer", "--out=job", "--epochs=2", "--workers=1", "--ps=1").wantExit(0)
	scores := r.write("scores.csv", r.start("muster", "predict", "job", rows).wantExit(0).stdout())
	server := r.serve("job", "--token-file="+r.write("token", servingToken+"\n"))
	script := testkit.Must(filepath.Abs("testdata/serve_clients.py"))
	for _, name := range []string{"tritonclient", "kserve"} {
		client := r.launch(name, r.tool(python, script, name, server.addr, servingToken, rows, scores))
		testkit.WantText(t, name, client.wantExit(0).stdout(), "all answers agree")
	}
}

func TestBenchServeFindsThatItsPeerIsTheSameModel(t *testing.T) {
	python := needClients(t)
	r := parallelRig(t)
	r.env = append(r.env, "MUSTER_PYTHON="+python, "GOMAXPROCS=1")
	var line map[string]any
	printed := r.start("muster", "bench", "serve", "--rows=2000", "--seconds=0.05").wantExit(0).stdout()
	testkit.NoError(t, json.Unmarshal([]byte(printed), &line))
	for _, key := range []string{"one_rest_over_peer", "many_grpc_over_packed_peer", "one_changing_over_still", "many_changing_p99_ms"} {
		if value, _ := line[key].(float64); value <= 0 {
			t.Errorf("%s is %v", key, line[key])
		}
	}
}

func TestServeAdmitsOnlyThoseThatItWasToldTo(t *testing.T) {
	r := parallelRig(t)
	// Each is refused before it listens.
	for want, flags := range map[string][]string{
		"beyond loopback": {"--listen=:0"},
		"16 to 1024":      {"--token-file=" + r.write("short", "abc")},
		"cannot go with":  {"--insecure", "--token-file=" + r.write("token", servingToken)},
		"needs both":      {"--tls-ca=ca.pem"},
	} {
		testkit.WantText(t, "the error", r.start("muster", append([]string{"serve", "job"}, flags...)...).wantExit(2).stderr(), want)
	}

	ours := r.issue("ca", nil, time.Hour)
	r.issue("server", ours, time.Hour, x509.ExtKeyUsageServerAuth)
	r.issue("client", ours, time.Hour, x509.ExtKeyUsageClientAuth)
	r.issue("stranger", r.issue("other", nil, time.Hour), time.Hour, x509.ExtKeyUsageClientAuth)
	r.env = append(r.env, "MUSTER_SERVE_TOKEN="+servingToken)
	server := r.serve("job", "--tls-cert=server.pem", "--tls-key=server.key", "--tls-ca=ca.pem")
	for _, c := range []struct {
		certificate, token string
		// rest is 0 where the handshake fails.
		rest int
		grpc codes.Code
	}{
		{"client", servingToken, http.StatusOK, codes.OK},
		{"client", servingToken + "x", http.StatusUnauthorized, codes.Unauthenticated},
		{"client", "", http.StatusUnauthorized, codes.Unauthenticated},
		{"", servingToken, http.StatusUnauthorized, codes.Unauthenticated},
		{"stranger", servingToken, 0, codes.Unavailable},
	} {
		// The test's certificates name no host.
		config := &tls.Config{InsecureSkipVerify: true}
		if c.certificate != "" {
			pair := testkit.Must(tls.LoadX509KeyPair(r.path(c.certificate+".pem"), r.path(c.certificate+".key")))
			config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
		}
		rest, probe := server.statusOverTLS(config, "/v2", c.token), server.statusOverTLS(config, "/livez", "")
		call, live := server.codeOverTLS(config, "ServerMetadata", c.token), server.codeOverTLS(config, "ServerLive", "")
		if rest != c.rest || call != c.grpc || c.rest != 0 && (probe != http.StatusOK || live != codes.OK) {
			t.Errorf("%+v got %d and %v, and its probes %d and %v", c, rest, call, probe, live)
		}
	}
	server.terminate()
	if output := server.wantExit(0).stdout() + server.stderr(); strings.Contains(output, servingToken) {
		t.Errorf("the token was shown:\n%s", output)
	}
}

// statusOverTLS offers HTTP/2 as well, as curl does.
func (s served) statusOverTLS(config *tls.Config, path, token string) int {
	transport := &http.Transport{TLSClientConfig: config.Clone(), ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	request := testkit.Must(http.NewRequestWithContext(s.t.Context(), http.MethodGet, "https://"+s.addr+path, nil))
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	testkit.Must(io.Copy(io.Discard, response.Body))
	return response.StatusCode
}

func (s served) codeOverTLS(config *tls.Config, method, token string) codes.Code {
	conn := testkit.Must(grpc.NewClient(s.addr, grpc.WithTransportCredentials(credentials.NewTLS(config))))
	defer conn.Close()
	ctx := metadata.AppendToOutgoingContext(s.t.Context(), "authorization", "Bearer "+token)
	return status.Code(conn.Invoke(ctx, "/inference.GRPCInferenceService/"+method, &emptypb.Empty{}, &emptypb.Empty{}))
}
