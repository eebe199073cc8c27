package s3test

import (
	"fmt"
	"html"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// Handler answers a request, or passes it on to the server.
type Handler = func(w http.ResponseWriter, r *http.Request, server http.Handler)

// Proxy returns an endpoint whose requests go to a handler. Call Folder first.
func Proxy(t *testing.T, handle Handler) (endpoint string) {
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
	return Proxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		r.Header.Del(header)
		sign(r)
		server.ServeHTTP(w, r)
	})
}

// sign gives a request the server's own credentials and time.
func sign(r *http.Request) {
	r.Header.Del("Authorization")
	r.Header.Del("X-Amz-Security-Token")
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	if err := signer.SignHTTP(r.Context(), credentials, r, r.Header.Get("X-Amz-Content-Sha256"), "s3", region, time.Now()); err != nil {
		panic(err)
	}
}

// Refuse answers with an error whose message quotes the request's credentials, as some stores' do.
func Refuse(w http.ResponseWriter, r *http.Request, status int, code string) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.WriteHeader(status)
	quote := html.EscapeString(r.Header.Get("Authorization") + " " + r.Header.Get("X-Amz-Security-Token"))
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, quote)
}

// Skewed is a Proxy's handler for a store whose clock is ahead of this machine's. Like Amazon's, it allows for 15 minutes.
func Skewed(ahead time.Duration) Handler {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		now := time.Now().Add(ahead)
		w = dated{w, now}
		signed, err := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
		if err != nil || now.Sub(signed).Abs() > 15*time.Minute {
			Refuse(w, r, http.StatusForbidden, "RequestTimeTooSkewed")
			return
		}
		sign(r)
		server.ServeHTTP(w, r)
	}
}

// dated replaces the time that a reply bears.
type dated struct {
	http.ResponseWriter
	now time.Time
}

func (d dated) WriteHeader(status int) {
	d.Header().Set("Date", d.now.UTC().Format(http.TimeFormat))
	d.ResponseWriter.WriteHeader(status)
}

// DirectoryBucket is a Proxy's handler for a bucket that lists only prefixes that end in a slash, and in no order.
func DirectoryBucket(w http.ResponseWriter, r *http.Request, server http.Handler) {
	if !r.URL.Query().Has("list-type") {
		server.ServeHTTP(w, r)
		return
	}
	if prefix := r.URL.Query().Get("prefix"); prefix != "" && !strings.HasSuffix(prefix, "/") {
		Refuse(w, r, http.StatusBadRequest, "InvalidRequest")
		return
	}
	reply := httptest.NewRecorder()
	server.ServeHTTP(reply, r)
	entry := regexp.MustCompile(`(?s)<Contents>.*?</Contents>`)
	entries := entry.FindAllString(reply.Body.String(), -1)
	w.WriteHeader(reply.Code)
	_, _ = io.WriteString(w, entry.ReplaceAllStringFunc(reply.Body.String(), func(string) string {
		last := entries[len(entries)-1]
		entries = entries[:len(entries)-1]
		return last
	}))
}
