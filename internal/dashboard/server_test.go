package dashboard

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/internal/fault"
)

const token = "0123456789abcdef"

func TestGuard(t *testing.T) {
	for _, c := range []struct {
		loopback                           bool
		token, method, host, authorization string
		want                               int
	}{
		{true, "", "GET", "127.0.0.1:80", "", 200},
		{true, "", "HEAD", "LOCALHOST", "", 200},
		{true, "", "GET", "[::1]:9000", "", 200},
		{true, "", "GET", "site.example:80", "", 403},
		{true, "", "GET", "localhost.site.example", "", 403},
		{true, "", "GET", "127.0.0.1.site.example", "", 403},
		{true, "", "POST", "localhost", "", 405},
		{true, token, "GET", "localhost", "", 401},
		{true, token, "GET", "site.example", "", 401},
		{true, token, "GET", "proxy.example", "Bearer " + token, 200},
		{false, token, "GET", "localhost", "", 401},
		{false, token, "GET", "job.example", "Bearer " + token[1:], 401},
		{false, token, "GET", "job.example", "Bearer " + token, 200},
		{false, token, "DELETE", "job.example", "Bearer " + token, 405},
	} {
		request, response := httptest.NewRequest(c.method, "/", nil), httptest.NewRecorder()
		request.Host = c.host
		request.Header.Set("Authorization", c.authorization)
		guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), c.loopback, c.token).ServeHTTP(response, request)
		if response.Code != c.want || !strings.HasPrefix(response.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%+v gets %d and %v", c, response.Code, response.Header())
		}
	}
}

func TestCheck(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "empty")
	if err := os.WriteFile(empty, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		access         Access
		variable, want string
	}{
		{Access{}, "", ""},
		{Access{Addr: "localhost:8080"}, "", ""},
		{Access{Addr: ":8080"}, token, ""},
		{Access{Addr: ":8080"}, "", "needs a token"},
		{Access{Addr: "job.example:8080"}, "", "needs a token"},
		{Access{Addr: ":8080"}, "short", "from 16"},
		{Access{Addr: ":8080", TokenFile: empty}, token, "from 16"},
		{Access{TokenFile: empty + "-missing"}, "", "no such file"},
		{Access{Addr: "8080"}, "", "HOST:PORT"},
	} {
		t.Setenv(tokenVariable, c.variable)
		if err := c.access.Check(); (err == nil) != (c.want == "") || err != nil && (!strings.Contains(err.Error(), c.want) || !fault.HasReason(err, fault.BadConfig)) {
			t.Errorf("%+v gives %v", c, err)
		}
	}
}

func TestAnOpenPageGetsTheLastView(t *testing.T) {
	t.Setenv(tokenVariable, "")
	listener, err := Access{}.Listen()
	if err != nil {
		t.Fatal(err)
	}
	var ended atomic.Bool
	server, err := Serve(listener, Access{}, func() View[int] { return View[int]{Ended: ended.Load()} })
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.Get(URL(listener, "") + "views")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	views := bufio.NewReader(response.Body)
	first, _ := views.ReadString('\n')
	ended.Store(true)
	server.Close()
	if rest, _ := io.ReadAll(views); !strings.Contains(first, `"ended":false`) || !strings.Contains(string(rest), `"ended":true`) {
		t.Errorf("the page got %s and then %s", first, rest)
	}
}
