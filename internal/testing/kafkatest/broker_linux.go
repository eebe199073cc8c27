package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/muster/muster/internal/testing/testkit"
)

// The broker's one user, for every SASL mechanism.
const (
	User     = "trainer"
	Password = "test-password-of-kafka"
)

// Broker is the one broker of a test binary.
type Broker struct {
	// These are its listeners' addresses. TLS wants a client certificate, and SASLOverTLS does not.
	Plain, TLS, SASL, SASLOverTLS string
	// Nowhere is an address beside them that is kept free.
	Nowhere string
	// CAFile signs the broker's certificate and CertFile. OtherCAFile signs neither.
	CAFile, OtherCAFile, CertFile, KeyFile string

	dir, jars string
	cmd       *exec.Cmd
	exited    chan struct{}
	claim     net.Listener
}

var shared struct {
	once   sync.Once
	broker Broker
	err    error
}

// Start returns the broker, which the first call starts. TestMain must call Stop.
func Start(t *testing.T) *Broker {
	t.Helper()
	jars := os.Getenv("MUSTER_KAFKA_JARS")
	found, _ := filepath.Glob(filepath.Join(jars, "kafka_2.13-*.jar"))
	if _, err := exec.LookPath("java"); err != nil || len(found) == 0 {
		testkit.SkipOrFail(t, "needs java on PATH, and Kafka's jars in the folder that MUSTER_KAFKA_JARS names")
	}
	b := &shared.broker
	shared.once.Do(func() {
		b.jars = jars
		if shared.err = b.configure(); shared.err == nil {
			shared.err = b.start()
		}
	})
	testkit.NoError(t, shared.err)
	return b
}

// Stop ends the broker, if there is one.
func Stop() {
	b := &shared.broker
	b.Kill()
	if b.claim != nil {
		_ = b.claim.Close()
		_ = os.RemoveAll(b.dir)
	}
}

// Kill ends the broker with SIGKILL.
func (b *Broker) Kill() {
	if b.cmd != nil && b.cmd.Process != nil {
		_ = b.cmd.Process.Kill()
		<-b.exited
	}
	b.cmd = nil
}

// Revive starts a broker that was killed, with the logs that it had.
func (b *Broker) Revive(t *testing.T) {
	t.Helper()
	if b.cmd == nil {
		testkit.NoError(t, b.start())
	}
}

// FirstSegment returns the file in which a partition's log begins.
func (b *Broker) FirstSegment(topic string, partition int32) string {
	return filepath.Join(b.dir, "data", fmt.Sprint(topic, "-", partition), fmt.Sprintf("%020d.log", 0))
}

// claimPorts returns the first of ten ports that no other test binary has. They lie below those that the kernel hands out,
// so they stay free while the broker is down.
func (b *Broker) claimPorts() (port int, err error) {
	const blocks = 300
	for i := range blocks {
		port = 16000 + (os.Getpid()+i)%blocks*10
		if b.claim, err = net.Listen("tcp", address(port+9)); err == nil {
			break
		}
	}
	return port, err
}

func address(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// properties has short timers, so that retention and compaction come at once, and few threads.
const properties = `
process.roles=broker,controller
node.id=1
log.dirs=%[1]s/data
listeners=%[2]s,CONTROLLER://%[3]s
advertised.listeners=%[2]s
controller.quorum.voters=1@%[3]s
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
ssl.keystore.type=PEM
ssl.keystore.location=%[1]s/broker.pem
ssl.truststore.type=PEM
ssl.truststore.location=%[1]s/ca.pem
ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
broker.session.timeout.ms=2000
broker.heartbeat.interval.ms=200
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
log.initial.task.delay.ms=0
log.retention.check.interval.ms=200
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=4194304
log.index.size.max.bytes=65536
num.network.threads=1
num.io.threads=2
background.threads=2
`

const logins = `
KafkaServer {
	org.apache.kafka.common.security.plain.PlainLoginModule required user_` + User + `="` + Password + `";
	org.apache.kafka.common.security.scram.ScramLoginModule required;
};
`

func (b *Broker) configure() error {
	port, err := b.claimPorts()
	if err != nil {
		return err
	}
	if b.dir, err = os.MkdirTemp("", "muster-kafka-"); err != nil {
		return err
	}
	b.Plain, b.TLS, b.SASL, b.SASLOverTLS, b.Nowhere = address(port), address(port+1), address(port+2), address(port+3), address(port+5)
	listeners := fmt.Sprintf("PLAINTEXT://%s,SSL://%s,SASL_PLAINTEXT://%s,SASL_SSL://%s", b.Plain, b.TLS, b.SASL, b.SASLOverTLS)
	return errors.Join(
		b.writeCertificates(), os.Mkdir(b.in("data"), 0o700),
		// This is all that formatting the storage must leave, and it spares a second start of Java.
		b.write("data/meta.properties", "version=1\nnode.id=1\ncluster.id=bXVzdGVyLWthZmthLXRlcw\n"),
		b.write("server.properties", fmt.Sprintf(properties, b.dir, listeners, address(port+4))), b.write("logins.conf", logins),
	)
}

func (b *Broker) in(name string) string { return filepath.Join(b.dir, name) }

func (b *Broker) write(name, text string) error { return os.WriteFile(b.in(name), []byte(text), 0o600) }

// start returns once the broker answers.
func (b *Broker) start() error {
	log, err := os.Create(b.in("log"))
	if err != nil {
		return err
	}
	defer log.Close()
	b.cmd = exec.Command("java", "-Xms128m", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote", "-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir="+b.dir,
		"-Djava.security.auth.login.config="+b.in("logins.conf"), "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", filepath.Join(b.jars, "*"), "kafka.Kafka", b.in("server.properties"))
	b.cmd.Stdout, b.cmd.Stderr, b.cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := b.cmd.Start(); err != nil {
		return err
	}
	b.exited = make(chan struct{})
	go func() {
		defer close(b.exited)
		_ = b.cmd.Wait()
	}()
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Plain), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	err = eventually(func(ctx context.Context) error {
		select {
		case <-b.exited:
			return backoff.Permanent(errors.New("it has exited"))
		default:
		}
		response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
		if err == nil && len(response.Brokers) == 0 {
			return errors.New("it has not registered")
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("the broker did not start: %w\n%s", err, testkit.ReadText(log.Name()))
	}
	return nil
}

// eventually tries something until it succeeds, and otherwise returns its last error.
func eventually(try func(context.Context) error) error {
	const longest = 2 * time.Minute
	ctx, cancel := context.WithTimeout(context.Background(), longest+10*time.Second)
	defer cancel()
	return backoff.Retry(func() error { return try(ctx) }, backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(10*time.Millisecond), backoff.WithMaxInterval(200*time.Millisecond),
		backoff.WithMaxElapsedTime(longest),
	))
}
