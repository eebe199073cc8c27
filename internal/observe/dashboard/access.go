package dashboard

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/transport/trust"
)

const (
	tokenVariable = "MUSTER_DASHBOARD_TOKEN"

	// Trusted Types make the browser refuse markup from a string, should the page ever try that.
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

// Announce is called with the dashboard's address and token, if a command has set it. The log gets only the address.
var Announce func(link string)

// Access is where a dashboard listens, and who may see it.
type Access struct {
	// Addr is a HOST:PORT, or empty for a free port on loopback.
	Addr string
	// TokenFile holds the token. If it is empty, MUSTER_DASHBOARD_TOKEN may.
	TokenFile string
}

// Check refuses a bad address or token, and an address beyond loopback that has no token.
func (a Access) Check() error {
	loopback, err := a.Loopback()
	if err == nil {
		_, err = a.givenToken(loopback)
	}
	return err
}

// Loopback reports whether the address is on loopback, and so needs no token from the user. It reads no file, so it can
// check settings that are meant for another machine.
func (a Access) Loopback() (bool, error) {
	if err := setting.CheckAddress("--dashboard", a.Addr); err != nil {
		return false, err
	}
	return trust.IsLoopback(a.addr()), nil
}

// Listen opens the address.
func (a Access) Listen() (*net.TCPListener, error) {
	listener, err := net.Listen("tcp", a.addr())
	if err != nil {
		return nil, setting.Invalid("--dashboard: %v", err)
	}
	return listener.(*net.TCPListener), nil
}

func (a Access) addr() string { return cmp.Or(a.Addr, "127.0.0.1:0") }

// givenToken returns the user's token. Only a dashboard on loopback may have none.
func (a Access) givenToken(loopback bool) (string, error) {
	token, err := trust.ReadToken("--dashboard-token-file", a.TokenFile, tokenVariable)
	if err != nil {
		return "", setting.Invalid("%v", err)
	}
	if token == "" && !loopback {
		return "", setting.Invalid(
			"--dashboard: %s is beyond loopback, so it needs a token: give --dashboard-token-file, or set %s", a.Addr, tokenVariable)
	}
	return token, nil
}

// URL returns where a browser finds a listener. For one on every address it names the host given, or else this machine.
func URL(listener net.Listener, host string) string {
	addr := listener.Addr().(*net.TCPAddr)
	if !addr.IP.IsUnspecified() {
		host = addr.IP.String()
	} else if host == "" {
		host, _ = os.Hostname()
	}
	return fmt.Sprintf("http://%s/", net.JoinHostPort(trust.HostOf(host), strconv.Itoa(addr.Port)))
}

// guard lets through only reading requests that carry the token. The page's scripts, styles and icon need no token:
// they say nothing about the job, and a browser asks for them without the page's query.
func guard(next http.Handler, token Token) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		switch {
		// This stops DNS rebinding: another site can point its name at loopback, but the Host header then has that name.
		case !token.given && !trust.IsLoopback(r.Host):
			http.Error(w, "This dashboard answers only to localhost and loopback addresses.", http.StatusForbidden)
		case !publicAsset.MatchString(r.URL.Path) && !token.admits(r):
			token.refuse(w)
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			header.Set("Allow", "GET, HEAD")
			http.Error(w, "This dashboard is read-only.", http.StatusMethodNotAllowed)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

var publicAsset = regexp.MustCompile(`^/[a-z]+\.(js|css|svg)$`)
