// Package s3test gives tests a real S3 server on loopback, SeaweedFS, and a proxy that injects faults in front of it.
package s3test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/cenkalti/backoff/v4"

	"github.com/muster/muster/internal/testing/testkit"
)

// The credentials and the bucket of the server.
const (
	AccessKey = "MUSTERTESTACCESSKEY"
	SecretKey = "muster-test-secret-key"
	Bucket    = "muster"

	region = "us-east-1"
)

var credentials = aws.Credentials{AccessKeyID: AccessKey, SecretAccessKey: SecretKey}

// server is the one server of the test binary.
var server struct {
	once     sync.Once
	err      error
	dir      string
	endpoint string
	cmd      *exec.Cmd
	// sockets lists the sockets that the server makes in /tmp, whatever its flags say.
	sockets []string
	claim   net.Listener
}

// Folder returns the URL of a new prefix. The first call starts the server, and
// replaces this process's AWS settings with its own. TestMain must call Stop.
func Folder(t *testing.T) string {
	t.Helper()
	weed, err := exec.LookPath("weed")
	if err != nil {
		testkit.SkipOrFail(t, "needs SeaweedFS's weed on PATH")
	}
	server.once.Do(func() { server.err = start(weed) })
	if server.err != nil {
		t.Fatal(server.err)
	}
	return "s3://" + Bucket + "/" + rand.Text()
}

// Stop ends the server, if there is one.
func Stop() {
	if server.cmd != nil && server.cmd.Process != nil {
		_ = server.cmd.Process.Kill()
		_ = server.cmd.Wait()
	}
	for _, path := range append(server.sockets, server.dir) {
		_ = os.RemoveAll(path)
	}
	if server.claim != nil {
		_ = server.claim.Close()
	}
}

// claimPorts returns the first of ten ports that no other test binary has, whatever its address.
// The server names its sockets by port alone.
func claimPorts(from int) (port int, err error) {
	const blocks = 1000
	for i := range blocks {
		port = 20000 + (from+i)%blocks*10
		if server.claim, err = net.Listen("tcp", fmt.Sprintf("127.253.0.1:%d", port+9)); err == nil {
			break
		}
	}
	return port, err
}

func start(weed string) (err error) {
	if server.dir, err = os.MkdirTemp("", "muster-s3-"); err != nil {
		return err
	}
	in := func(name string) string { return filepath.Join(server.dir, name) }
	identities := fmt.Sprintf(`{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}],
		"actions": ["Admin", "Read", "List", "Write"]}]}`, AccessKey, SecretKey)
	if err := os.WriteFile(in("s3.json"), []byte(identities), 0o600); err != nil {
		return err
	}
	// An address of its own keeps these ports free, whatever else runs.
	pid := os.Getpid()
	host := fmt.Sprintf("127.253.%d.%d", pid/250%250, 2+pid%250)
	port, err := claimPorts(pid)
	if err != nil {
		return err
	}
	args := []string{
		"server", "-dir", server.dir, "-ip", host, "-ip.bind", host, "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=256", "-volume.max=16", "-volume.minFreeSpace=0", "-filer.localSocket", in("filer.sock"),
		"-s3", "-s3.config", in("s3.json"), "-s3.iam=false", "-s3.port.iceberg=0", "-s3.localSocket", in("s3.sock"),
	}
	for i, service := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, fmt.Sprintf("-%s.port=%d", service, port+2*i), fmt.Sprintf("-%s.port.grpc=%d", service, port+2*i+1))
		server.sockets = append(server.sockets, fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", service, port+2*i+1))
	}
	server.endpoint = "http://" + net.JoinHostPort(host, fmt.Sprint(port))
	log, err := os.Create(in("log"))
	if err != nil {
		return err
	}
	defer log.Close()
	server.cmd = &exec.Cmd{
		Path: weed, Args: append([]string{weed}, args...), Dir: server.dir, Stdout: log, Stderr: log, SysProcAttr: endWithParent(),
		Env: []string{"HOME=" + server.dir, "TMPDIR=" + server.dir, "AWS_EC2_METADATA_DISABLED=true"},
	}
	if err := errors.Join(useSettings(), server.cmd.Start()); err != nil {
		return err
	}
	if err := makeBucket(); err != nil {
		logged, _ := os.ReadFile(log.Name())
		return fmt.Errorf("the S3 server did not start: %w\n%s", err, logged)
	}
	return nil
}

// useSettings leaves nothing that could lead to any other store.
func useSettings() (err error) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": server.endpoint, "AWS_ACCESS_KEY_ID": AccessKey, "AWS_SECRET_ACCESS_KEY": SecretKey,
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		// The SDK does not apply AWS_ENDPOINT_URL to the client that fetches a role's credentials.
		"AWS_ENDPOINT_URL_STS": server.endpoint,
	} {
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}

// makeBucket returns once an object can be written.
func makeBucket() error {
	client := s3.New(s3.Options{
		Region: region, BaseEndpoint: &server.endpoint, UsePathStyle: true, Retryer: aws.NopRetryer{},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return credentials, nil }),
	})
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	return backoff.Retry(func() error {
		_, _ = client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new(Bucket)})
		body := strings.NewReader(strings.Repeat("ready", 1<<10))
		_, err := client.PutObject(ctx, &s3.PutObjectInput{Bucket: new(Bucket), Key: new("ready"), Body: body})
		return err
	}, backoff.WithContext(backoff.NewConstantBackOff(100*time.Millisecond), ctx))
}
