package serve

import (
	"crypto/tls"
	"net/http"
	"strings"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/transport/trust"
)

// TokenVariable holds the token, unless a file does.
const TokenVariable = "MUSTER_SERVE_TOKEN"

// Access says who may ask. A caller needs the token if there is one, and a certificate if there is an Authority.
type Access struct {
	TokenFile string
	// Cert and Key turn TLS on. They and Authority are PEM files.
	Cert, Key, Authority string
	// Insecure lets anyone ask, also beyond loopback.
	Insecure bool
}

// guard checks callers.
type guard struct {
	token string
	// tls is nil without TLS.
	tls *tls.Config
	// loopbackOnly says that nothing but the address keeps strangers out.
	loopbackOnly bool
	crossOrigin  http.CrossOriginProtection
}

func (a Access) guard(listen string, log *zap.Logger) (*guard, error) {
	token, err := trust.ReadToken("--token-file", a.TokenFile, TokenVariable)
	if err != nil {
		return nil, setting.Invalid("%v", err)
	}
	guarded := token != "" || a.Authority != ""
	switch {
	case a.Insecure && guarded:
		return nil, setting.Invalid("--insecure lets anyone ask, so it cannot go with --token-file, %s or --tls-ca", TokenVariable)
	case !a.Insecure && !guarded && !trust.IsLoopback(listen):
		return nil, setting.Invalid("--listen: %s is beyond loopback, so it needs a token from --token-file or %s, "+
			"client certificates by --tls-ca, or --insecure", listen, TokenVariable)
	case token != "" && a.Cert == "" && !trust.IsLoopback(listen):
		log.Warn("the token and the requests cross the network in the clear; --tls-cert and --tls-key encrypt them")
	}
	g := &guard{token: token, loopbackOnly: !guarded && !a.Insecure}
	g.tls, err = a.tlsConfig(log)
	return g, err
}

func (a Access) tlsConfig(log *zap.Logger) (*tls.Config, error) {
	if a.Cert == "" && a.Key == "" && a.Authority == "" {
		return nil, nil
	}
	if a.Cert == "" || a.Key == "" {
		return nil, setting.Invalid("TLS needs both --tls-cert and --tls-key")
	}
	warn := func(err error) {
		log.Warn("the renewed certificate cannot be used, so the last good one stays", zap.Error(err))
	}
	own, err := trust.Renewable(a.Cert, a.Key, func([][]byte) error { return nil }, warn)
	if err != nil {
		return nil, setting.Invalid("--tls-cert: %v", err)
	}
	config := &tls.Config{
		MinVersion: tls.VersionTLS12,
		// Clients of REST offer both protocols, and those of gRPC only the second. So this order leaves HTTP/2 to gRPC.
		NextProtos:     []string{"http/1.1", "h2"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return own(), nil },
	}
	if a.Authority != "" {
		// A probe has no certificate, so each other request is checked for one.
		config.ClientAuth = tls.VerifyClientCertIfGiven
		config.ClientCAs, err = trust.ReadAuthority(a.Authority)
		if err != nil {
			return nil, setting.Invalid("--tls-ca: %v", err)
		}
	}
	return config, nil
}

// admit checks a caller's Authorization header, and whether its connection showed a certificate.
func (g *guard) admit(authorization string, certified bool) error {
	if g.tls != nil && g.tls.ClientCAs != nil && !certified {
		return fault.New(codes.Unauthenticated, "this server needs a client certificate")
	}
	if g.token == "" {
		return nil
	}
	scheme, offered, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") || !trust.IsToken(offered, g.token) {
		return fault.New(codes.Unauthenticated, "this server needs its token, in the header Authorization: Bearer TOKEN")
	}
	return nil
}

// refusePages keeps out the pages of other sites, for which a browser on this machine would make requests.
func (g *guard) refusePages(r *http.Request) error {
	// This stops DNS rebinding: another site can point its name at loopback, but the Host header then has that name.
	if g.loopbackOnly && r.Host != "" && !trust.IsLoopback(r.Host) {
		return fault.New(codes.PermissionDenied, "without a token, this server answers only to localhost and loopback addresses")
	}
	if g.token == "" && g.crossOrigin.Check(r) != nil {
		return fault.New(codes.PermissionDenied, "without a token, this server takes no request from another site's page")
	}
	return nil
}
