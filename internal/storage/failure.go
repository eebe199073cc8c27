package storage

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"regexp"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
)

// failure is an error of S3 in this package's words. It keeps no cause: a store's own text may repeat
// a credential, and a reader would take a broken connection's EOF for the end of the file.
type failure struct {
	text string
	// status and code are those of the reply, if there was one.
	status int
	code   string
	// transient is set where another try may succeed. The SDK's retryer knows further such cases.
	transient bool
	is        error
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.is }

var (
	errMissing = &failure{text: "no such object", status: http.StatusNotFound, is: fs.ErrNotExist}
	plainWord  = regexp.MustCompile(`^[\w .-]{1,48}$`)
)

// outage is the error of a request that was given up while it might yet have succeeded.
// Its code is not Unavailable, which on a parameter server would mean that the server is lost.
func outage(last *failure) *failure {
	return &failure{text: last.text, is: fault.Because(fault.StorageOutage, codes.Aborted, "%s", last.text)}
}

func pathError(op string, u URL, err error) error {
	return &fs.PathError{Op: op, Path: u.String(), Err: err}
}

func hasStatus(err error, status int) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && f.status == status
}

// word returns a store's text if it is a short, plain name that is safe in a message.
func word(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "unknown"
}

// explain describes the error of one attempt.
func explain(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	reply, sent := errors.AsType[*awshttp.ResponseError](err)
	if !sent {
		// This text does not come from a store, so it cannot quote a credential.
		return &failure{text: "the request cannot be made: " + err.Error()}
	}
	if reply.HTTPStatusCode() >= http.StatusMultipleChoices {
		return explainReply(reply)
	}
	return explainLink(err)
}

// explainLink describes a connection that has failed, or a reply that is not whole.
func explainLink(err error) *failure {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &failure{text: "the store's certificate is not trusted: " + untrusted.Err.Error() + "; check the endpoint and AWS_CA_BUNDLE"}
	}
	cause := "its reply makes no sense"
	if link, ok := errors.AsType[*net.OpError](err); ok {
		cause = link.Error()
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		cause = "its reply broke off"
	} else if errors.Is(err, http.ErrSchemeMismatch) {
		cause = http.ErrSchemeMismatch.Error()
	} else if request, ok := errors.AsType[*url.Error](err); ok && request.Timeout() {
		cause = "it has not answered in time"
	}
	return &failure{text: "the store cannot be reached: " + cause, transient: true}
}

func explainReply(reply *awshttp.ResponseError) *failure {
	status := reply.HTTPStatusCode()
	code := http.StatusText(status)
	if refusal, ok := errors.AsType[smithy.APIError](reply); ok {
		code = word(refusal.ErrorCode())
	}
	f := &failure{text: fmt.Sprintf("the store answered %d %s", status, code), status: status, code: code}
	switch region := reply.Response.Header.Get("X-Amz-Bucket-Region"); {
	case code == "NoSuchBucket":
		// This must not look like a missing file, or a good checkpoint would be taken for a damaged one.
		f.text = "the bucket does not exist"
	case code == "NoSuchKey", code == "NotFound" && reply.Response.Request.Method == http.MethodHead:
		return errMissing
	case code == "ExpiredToken", code == "TokenRefreshRequired":
		// Whatever renews the credentials may only be late.
		f.text += ": the AWS credentials have expired, and no newer ones were found"
		f.transient = true
	case code == "RequestTimeTooSkewed":
		f.text += ": set this machine's clock"
	case region != "" && (status == http.StatusMovedPermanently || code == "AuthorizationHeaderMalformed"):
		f.text += ": the bucket is in the region " + word(region) + ", which AWS_REGION or ?region= must name"
	case f.refusesCredentials():
		f.text += ": check the AWS credentials and what they may do"
	case status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooManyRequests:
		f.transient = true
	case code == "KMS.ThrottlingException":
		f.transient = true
	default:
		f.transient = status >= http.StatusInternalServerError && status != http.StatusNotImplemented
	}
	return f
}

// refusesCredentials reports whether newer credentials might have been accepted. Stores differ in how they refuse old ones.
func (f *failure) refusesCredentials() bool {
	switch f.code {
	case "ExpiredToken", "TokenRefreshRequired", "InvalidToken":
		return true
	case "RequestTimeTooSkewed":
		return false
	}
	return f.status == http.StatusUnauthorized || f.status == http.StatusForbidden
}
