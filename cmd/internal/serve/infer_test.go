package serve

import (
	"context"
	"errors"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestFewLargeRepliesAreInFlight(t *testing.T) {
	s := withoutModel()
	s.large = make(slots, 1)
	var first, second held
	testkit.NoError(t, s.admitReply(1, largeReply+1, &first))
	testkit.NoError(t, s.admitReply(1, largeReply, &second))
	if err := s.admitReply(2, largeReply, &second); !errors.Is(err, errOverloaded) {
		t.Errorf("a second large reply got %v", err)
	}
	first.release()
	testkit.NoError(t, s.admitReply(2, largeReply, &second))
}

type silentStream struct{ grpc.ServerStream }

func (silentStream) Context() context.Context { return context.Background() }

func TestAPanicFailsOnlyItsOwnCall(t *testing.T) {
	s := withoutModel()
	core, logged := observer.New(zap.ErrorLevel)
	s.config.Log = zap.New(core)
	c := &call{server: s, stream: silentStream{}}
	err := c.answer(grpc.MethodDesc{Handler: func(any, context.Context, func(any) error, grpc.UnaryServerInterceptor) (any, error) {
		panic("a bug")
	}})
	if status.Code(err) != codes.Internal || logged.FilterField(zap.Any("panic", "a bug")).Len() != 1 {
		t.Errorf("the error is %v, and the log has %v", err, logged.All())
	}
}
