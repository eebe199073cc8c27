package cli

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/cmd/internal/serve/oip"
	"github.com/muster/muster/internal/testing/testkit"
)

const oneEvent = `{"user":9007199254740993,"place":{"country":"DE"},"price":0.5,"tags":["t1"]}`

// eventRequest is oneEvent with some prices, as typed contents.
func eventRequest(prices ...string) *oip.InferRequest {
	text := func(name string, cells ...string) *oip.Tensor {
		tensor := &oip.Tensor{Name: name, Datatype: "BYTES", Shape: []int64{int64(len(cells))}, Contents: &oip.Contents{}}
		for _, cell := range cells {
			tensor.Contents.Texts = append(tensor.Contents.Texts, []byte(cell))
		}
		return tensor
	}
	return &oip.InferRequest{ModelName: "job", Inputs: []*oip.Tensor{
		text("user", "9007199254740993"), text("place.country", "DE"), text("price", prices...), text("tags", "t1"),
	}}
}

func (s *server) wantCode(request *oip.InferRequest, code codes.Code, part string) {
	s.Helper()
	if _, err := s.grpc.ModelInfer(s.Context(), request); status.Code(err) != code || !strings.Contains(fmt.Sprint(err), part) {
		s.Errorf("gRPC gave %v, want %v and %q", err, code, part)
	}
}

func TestServe(t *testing.T) {
	d := newDesk(t)
	early := d.serve("job --max-body 2 --max-rows 100 --max-requests 2")
	early.want(200, "true", "/livez", "")
	early.want(503, "false", "/readyz", "")
	early.want(503, "false", "/v2/models/job/ready", "")
	early.want(503, "no version yet", "/predict", oneEvent)
	early.wantCode(eventRequest("1"), codes.Unavailable, "no version yet")

	d.save("events.jsonl", strings.Join(events(1500, 1), "\n"))
	d.run(0, "muster run --train events.jsonl --label y --out job --epochs 2 --workers 1 --ps 1")
	d.eventually("the model to be served", func() bool {
		code, _, _ := early.try("/readyz", "")
		return code == http.StatusOK
	})
	checkRows(early)
	checkRefusals(early)
	checkLimits(early)
	checkDrain(d.serve("job --drain-delay 300ms"))
	testkit.WantText(t, "the error", d.run(2, "muster serve job --listen "+early.addr).stderr(), "--listen", "in use")
	testkit.WantText(t, "the error", d.run(2, "muster serve job --max-rows 0").stderr(), "--max-rows")
}

func checkRows(s *server) {
	lines := append(events(20, 2),
		`{"user":9007199254740993,"place":null,"price":NaN,"tags":[]}`, `{"user":1,"place":{"country":"NA"},"tags":[["t1"],null]}`)
	s.save("new.jsonl", strings.Join(lines, "\n"))
	want := s.run(0, "muster predict job new.jsonl").stdout()
	array := "[" + strings.Join(lines, ",\n") + "]"
	for _, body := range []string{array, strings.Join(lines, "\n"), `{"rows":` + array + "}"} {
		s.wantRows(s.want(200, `"version":1`, "/predict", body), "predictions", want, "class")
	}
	neighbour := strings.Replace(oneEvent, "993", "992", 1)
	if s.want(200, "class", "/predict", oneEvent) == s.want(200, "class", "/predict", neighbour) {
		s.Error("two users whose ids round to one float have one score")
	}

	s.save("pair.jsonl", oneEvent+"\n"+strings.Replace(oneEvent, "0.5", "0.9", 1))
	shared := `{"shared":{"user":9007199254740993,"place":{"country":"DE"},"tags":["t1"]},"rows":[{"price":0.5},{"price":0.9}]}`
	pair := s.run(0, "muster predict job pair.jsonl").stdout()
	s.wantRows(s.want(200, "", "/predict", shared), "predictions", pair, "class")
	s.want(200, `"predictions":[]`, "/predict", "[]")

	request := eventRequest("0.5", "0.9")
	request.ModelVersion, request.Id = "1", "mine"
	request.Outputs = []*oip.RequestedOutput{{Name: "probability_3"}, {Name: "class"}}
	reply := testkit.Must(s.grpc.ModelInfer(s.Context(), request))
	if reply.GetModelVersion() != "1" || reply.GetId() != "mine" || len(reply.GetOutputs()) != 2 {
		s.Fatalf("the reply is %v", reply)
	}
	second := strings.Split(strings.Fields(pair)[2], ",")
	probability, class := reply.GetOutputs()[0].GetContents().GetFloat64S()[1], reply.GetOutputs()[1].GetContents().GetTexts()[1]
	if math.Abs(probability/testkit.Must(strconv.ParseFloat(second[3], 64))-1) > 1e-4 ||
		string(class) != strings.TrimPrefix(second[0], "'") {
		s.Errorf("gRPC gave %v and %q, and muster predict %q", probability, class, second)
	}
}

func checkRefusals(s *server) {
	bad := "[" + oneEvent + "," + strings.Replace(oneEvent, "0.5", `"4O"`, 1) + "]"
	testkit.WantText(s, "the error", s.want(400, "row 2", "/predict", bad), "price", "4O")
	s.wantCode(eventRequest("1", "4O"), codes.InvalidArgument, `row 2: column price holds "4O"`)
	s.want(400, "prize", "/predict", strings.Replace(oneEvent, "price", "prize", 1))
	s.want(400, `which is not a number"`, "/predict", bad)
	s.want(400, `holds the list \"[7,8]\"`, "/predict", strings.Replace(oneEvent, "0.5", "[7,8]", 1))
	s.want(400, `under the key \"rows\"`, "/predict", `{"instances":[`+oneEvent+"]}")
	s.want(400, "send null", "/predict", strings.Replace(oneEvent, `"user":9007199254740993,`, "", 1))
	s.want(200, "class", "/predict?version=1", strings.Replace(oneEvent, "9007199254740993", "null", 1))
	s.want(404, "is not served", "/predict?version=2", oneEvent)
	s.want(400, "takes only version", "/predict?top=2", oneEvent)
	s.want(400, "row 2 is not a JSON object", "/predict", "["+oneEvent+",7]")
	s.want(400, "price", "/predict", `{"shared":{"price":1},"rows":[`+oneEvent+"]}")
	s.want(400, "only a retrieval model", "/recommend", oneEvent)
	s.want(404, `this server has \"job\"`, "/v2/models/other/infer", "{}")
	s.want(404, "version 1 is", "/v2/models/job/versions/2/infer", "{}")
	s.want(405, "POST", "/predict", "")
	s.want(415, "br", "/predict", oneEvent, "Content-Encoding", "br")
	s.want(403, "localhost", "/predict", oneEvent, "Host", "rebound.example")
	s.want(403, "localhost", "/metrics", "", "Host", "rebound.example")
	s.want(403, "another site", "/predict", oneEvent, "Origin", "https://elsewhere.example")
	unknown := eventRequest("1")
	unknown.Outputs = []*oip.RequestedOutput{{Name: "odds"}}
	s.wantCode(unknown, codes.InvalidArgument, `no output "odds"`)
	s.want(200, `"ready":true,"version":1`, "/status", "")
	testkit.WantText(s, "the metrics", s.want(200, "", "/metrics", ""),
		`muster_serve_requests_total{code="404",protocol="rest"} 3`,
		`muster_serve_requests_total{code="InvalidArgument",protocol="grpc"} 2`,
		`muster_serve_request_duration_seconds_count{protocol="grpc"} 1`, "muster_serve_version 1", "muster_serve_unseen_ids_total 3\n")
}

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	testkit.Must(io.WriteString(w, text))
	w.Close()
	return out.String()
}

// statusOf reads the start of a reply, and returns 0 if there is none.
func statusOf(in io.Reader) (code int) {
	if _, err := fmt.Fscanf(in, "HTTP/1.1 %d", &code); err != nil {
		return 0
	}
	return code
}

func checkLimits(s *server) {
	inFlight := func(n int) {
		s.eventually(fmt.Sprint(n, " requests in flight"), func() bool {
			return strings.Contains(s.want(200, "", "/metrics", ""), fmt.Sprintf("muster_serve_requests_in_flight %d\n", n))
		})
	}
	s.want(200, "class", "/predict", zipped(oneEvent+strings.Repeat(" ", 2<<20-len(oneEvent))), "Content-Encoding", "gzip")
	s.want(413, "2 MiB", "/predict", zipped(oneEvent+strings.Repeat(" ", 2<<20)), "Content-Encoding", "gzip")
	s.want(413, "limit of 100", "/predict", strings.Repeat(oneEvent, 101))
	s.wantCode(eventRequest(make([]string, 101)...), codes.InvalidArgument, "limit of 100")
	s.wantCode(eventRequest(strings.Repeat("1", 2<<20)), codes.ResourceExhausted, "larger than max")
	if code := statusOf(s.begin(1 << 40)); code != http.StatusRequestEntityTooLarge {
		s.Errorf("a stated length past the limit got %d", code)
	}

	// Slow clients of small requests take no slot, and those of large ones do.
	for range 5 {
		s.begin(100)
	}
	first := s.begin(100_000)
	inFlight(1)
	s.want(200, "class", "/predict", oneEvent)
	second := s.begin(100_000)
	inFlight(2)
	if code := statusOf(s.begin(100)); code != http.StatusTooManyRequests {
		s.Errorf("a request past the limit got %d before its body", code)
	}
	s.wantCode(eventRequest("1"), codes.ResourceExhausted, "in flight")
	s.want(200, "true", "/readyz", "")
	if !testkit.Must(s.grpc.ServerReady(s.Context(), &oip.Empty{})).GetYes() {
		s.Error("a busy server is not ready")
	}
	first.Close()
	second.Close()
	inFlight(0)
	s.want(200, "class", "/predict", oneEvent)
}

// checkDrain keeps connections busy through SIGTERM. A client may find the port closed, and nothing else may fail.
func checkDrain(s *server) {
	half := s.begin(len(oneEvent))
	var answered [2]atomic.Int64
	var clients sync.WaitGroup
	for i := range 4 {
		clients.Go(func() {
			for err := error(nil); ; answered[i%2].Add(1) {
				code := http.StatusOK
				if i%2 == 0 {
					code, _, err = s.try("/predict", oneEvent)
				} else {
					_, err = s.grpc.ModelInfer(s.Context(), eventRequest("1"))
				}
				if err == nil && code == http.StatusOK {
					continue
				}
				if !errors.Is(err, syscall.ECONNREFUSED) && !strings.Contains(fmt.Sprint(err), "connection refused") {
					s.Errorf("a request failed with %d, %v", code, err)
				}
				return
			}
		})
	}
	s.eventually("both protocols to be busy", func() bool { return answered[0].Load() > 20 && answered[1].Load() > 20 })
	s.check(s.cmd.Process.Signal(syscall.SIGTERM))
	clients.Wait()
	testkit.Must(io.WriteString(half, oneEvent))
	if code := statusOf(half); code != http.StatusOK {
		s.Errorf("a request that was under way got %d", code)
	}
	s.wait(0)

	// Readiness goes off at once while requests are still answered, and a second signal does not wait.
	s = s.serve("job --drain-delay 1h")
	s.check(s.cmd.Process.Signal(syscall.SIGTERM))
	s.eventually("readiness to go off", func() bool {
		code, _, _ := s.try("/v2/health/ready", "")
		return code == http.StatusServiceUnavailable
	})
	s.want(200, "class", "/predict", oneEvent)
	s.check(s.cmd.Process.Signal(syscall.SIGINT))
	s.wait(0)
}

func TestServeGivesTopItems(t *testing.T) {
	d := newDesk(t)
	pairs := "user,item\n"
	for i := range 900 {
		pairs += fmt.Sprintf("u%d,%d\n", i%30, 100+i%30%5*4+i/30%4)
	}
	d.save("pairs.csv", pairs)
	d.save("users.csv", "user\nu1\nu7\n")
	d.save("seen.csv", "user,item\nu1,104\nu7,104\nu1,108\nu7,108\n")
	d.run(0, "muster run --train pairs.csv --task retrieval --user user --item item --out shop --epochs 2 --workers 1 --ps 1")
	s := d.serve("shop")
	const users = `[{"user":"u1"},{"user":"u7"}]`
	s.wantRows(
		s.want(200, "", "/recommend?top=5", users),
		"items",
		d.run(0, "muster recommend shop users.csv --top 5").stdout(),
		"user",
		"item",
	)

	want := d.run(0, "muster recommend shop users.csv --top 18 --exclude seen.csv").stdout()
	s.wantRows(s.want(200, "", "/recommend", `{"top":18,"exclude":[104,"108"],"rows":`+users+"}"), "items", want, "user", "item")
	var items []string
	for _, line := range strings.Fields(want)[1:] {
		items = append(items, strings.Split(line, ",")[2])
	}
	s.want(200, `"data":["`+strings.Join(items, `","`)+`"]`, "/v2/models/shop/infer", `{"parameters":{"top":18},"inputs":[
		{"name":"user","datatype":"BYTES","shape":[2],"data":["u1","u7"]},
		{"name":"exclude","datatype":"INT64","shape":[2],"data":[104,108]}]}`)
	s.want(400, "top is", "/recommend?top=0", users)
}
