package fault

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/internal/pb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

var worker, server = Node{pb.RoleWorker, "w:1"}, Node{pb.RoleServer, "s:1"}

func TestOnlyAServersUnavailableIsErrUnavailable(t *testing.T) {
	lost := From(New(codes.Unavailable, "gone"), server)
	for name, c := range map[string]struct {
		err  error
		code codes.Code
		is   bool
	}{
		"a server's":            {lost, codes.Unavailable, true},
		"wrapped by a closure":  {From(fmt.Errorf("pull: %w", lost), worker), codes.Unavailable, true},
		"over the wire":         {fmt.Errorf("join: %w", Decode(Encode(lost))), codes.Unavailable, true},
		"another service's":     {From(status.Error(codes.Unavailable, "gone"), worker), codes.Unavailable, false},
		"a server's other code": {From(New(codes.NotFound, "gone"), server), codes.NotFound, false},
	} {
		if errors.Is(c.err, ErrUnavailable) != c.is || status.Code(c.err) != c.code {
			t.Errorf("%s: %v has code %v", name, c.err, status.Code(c.err))
		}
	}
}

func TestFromKeepsWhatWrappersAdd(t *testing.T) {
	inner := From(Because(Diverged, codes.OutOfRange, "not finite"), server)
	got := From(fmt.Errorf("step 3: %w", inner), worker)
	if got.Error() != "ps s:1: OutOfRange: step 3: not finite" || !HasReason(got, Diverged) ||
		got.Stack == "" || inner.Message != "not finite" {
		t.Errorf("got %+v from %+v", got, inner)
	}
}

func TestFromGivesPlainErrorsACode(t *testing.T) {
	for _, cause := range []error{context.Canceled, context.DeadlineExceeded} {
		if got := From(fmt.Errorf("wait: %w", cause), worker); !errors.Is(got, cause) || got.Origin != worker {
			t.Errorf("%v became %v", cause, got)
		}
	}
	for _, err := range []error{errors.New("plain"), &Error{Message: "plain"}} {
		if got := From(err, worker); got.Code != codes.Unknown || got.Message != "plain" {
			t.Errorf("got %+v", got)
		}
	}
}

func TestAnyTextCanBeSent(t *testing.T) {
	data, err := proto.Marshal(Encode(&Error{Message: "\xff" + strings.Repeat("é", 1<<20), Stack: "\xfe"}))
	if err != nil || len(data) > maxText+100 {
		t.Errorf("%d bytes, %v", len(data), err)
	}
	if Encode(nil) != nil || Decode(nil) != nil {
		t.Error("no error became one")
	}
}

func TestRecoveredHasThePanicsStack(t *testing.T) {
	defer func() {
		e := Recovered("step", recover())
		if e.Reason != Panic || e.Message != "step panicked: boom" || !strings.Contains(e.Stack, "fault.explode") {
			t.Errorf("got %+v", e)
		}
	}()
	explode()
}

func explode() { panic("boom") }
