package s3test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// TokenPrefix begins every session token of an STS.
const TokenPrefix = "muster-test-token-"

// STS stands in for the service that gives out temporary credentials. They say that they last an hour.
type STS struct {
	// Env has a process assume a role there by a web identity. It sets no region.
	Env map[string]string
	// Status, unless it is 0, is the status with which the service refuses every call.
	Status atomic.Int32
	// Issued counts the tokens, which are numbered from 1. Refused counts the requests that came with an expired one.
	Issued, Refused atomic.Int64

	expired atomic.Int64
}

// NewSTS starts one on loopback.
func NewSTS(t *testing.T) *STS {
	t.Helper()
	s := &STS{}
	service := httptest.NewServer(http.HandlerFunc(s.issue))
	t.Cleanup(service.Close)
	identity := filepath.Join(t.TempDir(), "identity")
	if err := os.WriteFile(identity, []byte("a web identity"), 0o600); err != nil {
		t.Fatal(err)
	}
	s.Env = map[string]string{
		"AWS_ENDPOINT_URL_STS": service.URL, "AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "",
		"AWS_WEB_IDENTITY_TOKEN_FILE": identity, "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/muster",
	}
	return s
}

func (s *STS) issue(w http.ResponseWriter, r *http.Request) {
	if status := int(s.Status.Load()); status != 0 {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<ErrorResponse><Error><Code>Refused</Code><Message>%s</Message></Error></ErrorResponse>", SecretKey)
		return
	}
	action := "AssumeRoleWithWebIdentity"
	if r.FormValue("Action") == "AssumeRole" {
		action = "AssumeRole"
	}
	if action == "AssumeRole" && !strings.Contains(r.Header.Get("Authorization"), "/"+region+"/sts/") {
		http.Error(w, "the request is not signed for the region", http.StatusForbidden)
		return
	}
	fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials>
		<AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken>%s</SessionToken><Expiration>%s</Expiration>
		</Credentials><AssumedRoleUser><Arn>arn:aws:sts::123456789012:assumed-role/muster/test</Arn></AssumedRoleUser>
		</%[1]sResult></%[1]sResponse>`,
		action, AccessKey, SecretKey, s.NewToken(), time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
}

// NewToken issues a session token.
func (s *STS) NewToken() string { return fmt.Sprint(TokenPrefix, s.Issued.Add(1)) }

// Expire ends every token that has been issued, whatever it says.
func (s *STS) Expire() { s.expired.Store(s.Issued.Load()) }

// Guard is a Proxy's handler for a store that takes only the tokens that have not expired.
func (s *STS) Guard(w http.ResponseWriter, r *http.Request, server http.Handler) {
	number, _ := strconv.ParseInt(strings.TrimPrefix(r.Header.Get("X-Amz-Security-Token"), TokenPrefix), 10, 64)
	if number <= s.expired.Load() {
		s.Refused.Add(1)
		Refuse(w, r, http.StatusBadRequest, "ExpiredToken")
		return
	}
	sign(r)
	server.ServeHTTP(w, r)
}
