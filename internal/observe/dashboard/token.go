package dashboard

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/muster/muster/internal/transport/trust"
)

const tokenParameter = "token"

// Token is what a visitor must show. The zero Token admits no one.
type Token struct {
	text string
	// given says that the user chose it. Such a token may guard other things too, so it is never printed.
	given bool
}

// Token returns the token that the user gave. Without one it derives a token from the secret, which it asks for only then.
//
// The same secret, folder and address always give the same token, so an open page outlasts a restart.
// The token opens no other dashboard, and tells nothing of the secret.
func (a Access) Token(listener net.Listener, folder string, secret func() ([]byte, error)) (Token, error) {
	text, err := a.givenToken(listener.Addr().(*net.TCPAddr).IP.IsLoopback())
	if err != nil || text != "" {
		return Token{text: text, given: true}, err
	}
	key, err := secret()
	if err != nil {
		return Token{}, fmt.Errorf("it needs a token from --dashboard-token-file or %s, as none can be made: %w", tokenVariable, err)
	}
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "muster 1 dashboard\n%s\n%s", listener.Addr(), folder)
	return Token{text: hex.EncodeToString(mac.Sum(nil)[:16])}, nil
}

// Link returns the address to show the dashboard's owner. It may hold the token, so it must not be logged or stored.
func (t Token) Link(url string) string {
	if t.given {
		return url
	}
	return url + "?" + tokenParameter + "=" + t.text
}

// admits takes no cookie. A browser sends those to every port of a host, and so to other users' servers.
func (t Token) admits(r *http.Request) bool {
	bearer, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	_, password, _ := r.BasicAuth()
	return t.is(bearer) || t.is(password) || t.is(r.URL.Query().Get(tokenParameter))
}

func (t Token) is(offered string) bool { return trust.IsToken(offered, t.text) }

// refuse tells a visitor how to get in.
func (t Token) refuse(w http.ResponseWriter) {
	if t.given {
		w.Header().Set("WWW-Authenticate", `Basic realm="Muster", charset="UTF-8"`)
		http.Error(w, "Give the dashboard's token as the password, with any user name.", http.StatusUnauthorized)
		return
	}
	// With the scheme Basic a browser would ask for a password, and hide this text.
	w.Header().Set("WWW-Authenticate", `Bearer realm="Muster"`)
	http.Error(w, "This dashboard needs its token.\n\n"+
		"Open the whole address that Muster printed at its start, which ends in ?token=...\n"+
		"Or run this with the job's folder, and open the address that it prints:\n\n"+
		"    muster dashboard DIR", http.StatusUnauthorized)
}
