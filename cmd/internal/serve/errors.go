package serve

import (
	"errors"
	"net/http"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/train"
)

// The reasons that give an error another HTTP status than its code would.
const (
	reasonTooLarge = "too_large"
	reasonEncoding = "unknown_encoding"
	reasonSlow     = "slow_client"
	reasonMethod   = "wrong_method"
)

var errOverloaded = fault.New(codes.ResourceExhausted, "too many requests are in flight; try again")

func invalid(format string, args ...any) error {
	return fault.New(codes.InvalidArgument, format, args...)
}

func because(reason string, code codes.Code, format string, args ...any) error {
	e := fault.New(code, format, args...)
	e.Reason = reason
	return e
}

// tooLarge is not ResourceExhausted, which would invite the client to try again.
func tooLarge(format string, args ...any) error {
	return because(reasonTooLarge, codes.InvalidArgument, format, args...)
}

// failureOf gives any error a code.
func failureOf(err error) *fault.Error {
	if errors.Is(err, train.ErrNoVersion) {
		return fault.New(codes.Unavailable, "%v", err)
	}
	return fault.From(err, fault.Node{})
}

var (
	statusOfReason = map[string]int{
		reasonTooLarge: http.StatusRequestEntityTooLarge,
		reasonEncoding: http.StatusUnsupportedMediaType,
		reasonSlow:     http.StatusRequestTimeout,
		reasonMethod:   http.StatusMethodNotAllowed,
	}
	statusOfCode = map[codes.Code]int{
		codes.InvalidArgument:   http.StatusBadRequest,
		codes.Unauthenticated:   http.StatusUnauthorized,
		codes.PermissionDenied:  http.StatusForbidden,
		codes.NotFound:          http.StatusNotFound,
		codes.ResourceExhausted: http.StatusTooManyRequests,
		codes.Unavailable:       http.StatusServiceUnavailable,
		codes.DeadlineExceeded:  http.StatusGatewayTimeout,
		// Proxies log this for a client that has left.
		codes.Canceled: 499,
	}
)

func httpStatus(e *fault.Error) int {
	if status, ok := statusOfReason[e.Reason]; ok {
		return status
	}
	if status, ok := statusOfCode[e.Code]; ok {
		return status
	}
	return http.StatusInternalServerError
}

// failure is failureOf for an error that is about to be sent. It logs one that is the server's own fault.
func (s *Server) failure(err error) *fault.Error {
	failure := failureOf(err)
	if httpStatus(failure) == http.StatusInternalServerError {
		s.config.Log.Error("a request failed", zap.Error(err))
	}
	return failure
}
