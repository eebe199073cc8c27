package s3test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// Proxy returns an endpoint whose requests go to a handler, which may pass them on to the server. Call Folder first.
func Proxy(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, server http.Handler)) (endpoint string) {
	t.Helper()
	target, err := url.Parse(server.endpoint)
	if err != nil {
		t.Fatal(err)
	}
	transport := &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}
	onward := &httputil.ReverseProxy{Transport: transport, ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		// The signature covers it.
		r.Out.Host = r.In.Host
	}}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, onward) }))
	t.Cleanup(func() {
		proxy.CloseClientConnections()
		proxy.Close()
		transport.CloseIdleConnections()
	})
	return proxy.URL
}

// Ignoring is a Proxy for a store that pays no heed to a header.
func Ignoring(t *testing.T, header string) (endpoint string) {
	t.Helper()
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	return Proxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		r.Header.Del(header)
		r.Header.Del("Authorization")
		if err := signer.SignHTTP(r.Context(), credentials, r, r.Header.Get("X-Amz-Content-Sha256"), "s3", region, time.Now()); err != nil {
			t.Error(err)
		}
		server.ServeHTTP(w, r)
	})
}
