package cli

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/muster/muster/cmd/internal/serve/oip"
	"github.com/muster/muster/internal/testing/testkit"
)

// events returns JSON Lines whose users are neighbours that a float64 cannot tell apart, and whose classes look like numbers.
func events(n int, seed uint64) []string {
	random := rand.New(rand.NewPCG(seed, 0))
	lines := make([]string, n)
	for i := range lines {
		user, price := random.IntN(6), random.Float64()
		country := []string{"NA", "DE", "=1+1"}[random.IntN(3)]
		class := []string{"01", "=2", "3"}[(user+len(country)+int(2*price))%3]
		lines[i] = fmt.Sprintf(`{"user":%d,"place":{"country":%q},"price":%.3f,"tags":["t%d","t%d"],"y":%q}`,
			1<<53+user, country, price, random.IntN(4), random.IntN(4), class)
	}
	return lines
}

// server is a muster serve.
type server struct {
	*process
	addr string
	http *http.Client
	grpc oip.GRPCInferenceServiceClient
}

func (d *desk) eventually(what string, holds func() bool) {
	d.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.Fatalf("waited in vain for %s", what)
		}
	}
}

func (d *desk) serve(arguments string) *server {
	d.Helper()
	s := &server{process: d.start("muster serve --listen 127.0.0.1:0 " + arguments), http: &http.Client{Transport: &http.Transport{}}}
	announced := regexp.MustCompile(`at http://(\S+)\n`)
	d.eventually(
		"the server's address",
		func() bool { return announced.MatchString(s.stdout()) || strings.Contains(s.stderr(), "muster: ") },
	)
	found := announced.FindStringSubmatch(s.stdout())
	if found == nil {
		d.Fatal(s.stderr())
	}
	s.addr = found[1]
	conn := testkit.Must(grpc.NewClient(s.addr, grpc.WithTransportCredentials(insecure.NewCredentials())))
	d.Cleanup(func() { conn.Close() })
	s.grpc = oip.NewGRPCInferenceServiceClient(conn)
	return s
}

// try posts a body, or without one gets the path. Headers come as a name and then its value.
func (s *server) try(path, body string, headers ...string) (code int, reply string, _ error) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request := testkit.Must(http.NewRequestWithContext(s.Context(), method, "http://"+s.addr+path, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := s.http.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func (s *server) want(code int, part, path, body string, headers ...string) string {
	s.Helper()
	got, reply, err := s.try(path, body, headers...)
	if err != nil || got != code || !strings.Contains(reply, part) {
		s.Errorf("%s with %.200q gave %d %.300s (%v), want %d and %q", path, body, got, reply, err, code, part)
	}
	return reply
}

// begin sends the headers of a request whose body never comes.
func (s *server) begin(length int) net.Conn {
	conn := testkit.Must(net.Dial("tcp", s.addr))
	s.Cleanup(func() { conn.Close() })
	s.check(conn.SetDeadline(time.Now().Add(patience)))
	testkit.Must(fmt.Fprintf(conn, "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", length))
	return conn
}

// wantRows compares the rows of a reply with a command's CSV. The columns that are named must be text.
func (s *server) wantRows(reply, key, table string, texts ...string) {
	s.Helper()
	var decoded map[string]json.RawMessage
	var rows []map[string]any
	s.check(json.Unmarshal([]byte(reply), &decoded))
	s.check(json.Unmarshal(decoded[key], &rows))
	want := testkit.Must(csv.NewReader(strings.NewReader(table)).ReadAll())
	if len(rows) != len(want)-1 || len(rows[0]) != len(want[0]) {
		s.Fatalf("the reply is %s, and the command printed:\n%s", reply, table)
	}
	for i, row := range rows {
		for column, name := range want[0] {
			cell := want[i+1][column]
			same := false
			if slices.Contains(texts, name) {
				same = row[name] == strings.TrimPrefix(cell, "'")
			} else if x, isNumber := row[name].(float64); isNumber {
				same = math.Abs(x-testkit.Must(strconv.ParseFloat(cell, 64))) < 1e-5
			}
			if !same {
				s.Errorf("row %d has %#v for %s, and the command printed %s", i+1, row[name], name, cell)
			}
		}
	}
}
