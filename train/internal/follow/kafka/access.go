package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const (
	dialTimeout = 5 * time.Second
	// mostFileBytes bounds a file of certificates, a key or a password.
	mostFileBytes = 4 << 20
)

// settingError says that a node cannot connect as the kafka section asks.
type settingError struct{ key, problem string }

func (e *settingError) Error() string { return e.key + ": " + e.problem }

// checkExposure refuses to send a readable password to another machine.
func (o Options) checkExposure(address string) error {
	host, _, _ := net.SplitHostPort(address)
	if o.SASL != saslPlain || o.usesTLS() || o.Insecure || host == "localhost" || net.ParseIP(host).IsLoopback() {
		return nil
	}
	const advice = "; set kafka.tls, or else kafka.insecure"
	return &settingError{"kafka.sasl", "plain would send the password unencrypted to " + address + advice}
}

// dial connects to a broker, which may be one that another has named. It reads the certificates each time, so they can be renewed in place.
func (o Options) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if err := o.checkExposure(address); err != nil {
		return nil, err
	}
	dialer := &net.Dialer{Timeout: dialTimeout}
	if !o.usesTLS() {
		return dialer.DialContext(ctx, network, address)
	}
	config, err := o.tlsConfig()
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, network, address)
}

func (o Options) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if o.CAFile != "" {
		authorities, err := readFile("kafka.ca_file", o.CAFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, &settingError{"kafka.ca_file", o.CAFile + " holds no certificate in PEM"}
		}
	}
	if o.CertFile == "" {
		return config, nil
	}
	certificate, err := readFile("kafka.cert_file", o.CertFile)
	if err != nil {
		return nil, err
	}
	key, err := readFile("kafka.key_file", o.KeyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, &settingError{"kafka.cert_file", "it and kafka.key_file are not a certificate and its key in PEM: " + err.Error()}
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

// readFile leaves the path out of its error, in case a user has put the secret itself in its place.
func readFile(key, path string) ([]byte, error) {
	var text []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, mostFileBytes))
	}
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		return nil, &settingError{key, "the file cannot be read: " + failure.Err.Error()}
	}
	return text, err
}

func (o Options) password() (string, error) {
	password := os.Getenv(passwordVariable)
	if o.PasswordFile != "" {
		text, err := readFile("kafka.password_file", o.PasswordFile)
		if err != nil {
			return "", err
		}
		password = strings.TrimRight(string(text), "\r\n")
	}
	if password == "" {
		return "", &settingError{"kafka.password_file", "there is no password; the coordinator and each worker need one, " +
			"in that file or in " + passwordVariable}
	}
	return password, nil
}

// mechanisms has the one that kafka.sasl names, if any.
func (o Options) mechanisms() []sasl.Mechanism {
	forScram := func(context.Context) (scram.Auth, error) {
		password, err := o.password()
		return scram.Auth{User: o.User, Pass: password}, err
	}
	switch o.SASL {
	case saslSHA256:
		return []sasl.Mechanism{scram.Sha256(forScram)}
	case saslSHA512:
		return []sasl.Mechanism{scram.Sha512(forScram)}
	case saslPlain:
		return []sasl.Mechanism{plain.Plain(func(context.Context) (plain.Auth, error) {
			password, err := o.password()
			return plain.Auth{User: o.User, Pass: password}, err
		})}
	}
	return nil
}

// checkFiles finds a missing password or certificate before any broker is asked.
func (o Options) checkFiles() error {
	if _, err := o.tlsConfig(); err != nil || o.SASL == "" {
		return err
	}
	_, err := o.password()
	return err
}

// refusal returns advice for an error which says that this node is not let in, and "" for any other error.
func refusal(err error) string {
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case is[*settingError](err):
		return "correct that setting"
	case is[*tls.CertificateVerificationError](err):
		return "check kafka.ca_file, and the names in the broker's certificate"
	case network != nil && network.Op == "remote error":
		return "the broker refuses this node's TLS, so check kafka.cert_file"
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return "check kafka.user and the password"
	case errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return "check kafka.sasl"
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return "the user needs the rights to describe and read the topic"
	}
	return ""
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// hungUp reports whether a broker closed a connection, or answered it with nonsense, as it does if it expects another protocol.
func hungUp(err error) bool {
	network, _ := errors.AsType[*net.OpError](err)
	timeout, _ := errors.AsType[net.Error](err)
	unreachable := network != nil && network.Op == "dial" || timeout != nil && timeout.Timeout()
	return !unreachable && !is[*kerr.Error](err)
}

// explain says for a person why a topic cannot be read.
func explain(topic string, err error) string {
	text := fmt.Sprintf("the topic %s cannot be read: %v", topic, err)
	switch {
	case is[*settingError](err):
		return text
	case refusal(err) != "":
		return text + "; " + refusal(err)
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return fmt.Sprintf("the brokers have no topic called %s", topic)
	}
	return text
}
