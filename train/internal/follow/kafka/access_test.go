//go:build linux

package kafka

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/testing/kafkatest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/dataset"
)

func passwordFile(t *testing.T, password string) string {
	path := t.TempDir() + "/password"
	testkit.NoError(t, os.WriteFile(path, []byte(password+"\n"), 0o600))
	return path
}

func TestTLSAndSASLLetAJobIn(t *testing.T) {
	b := kafkatest.Start(t)
	topic := b.NewTopic(t, 1)
	topic.AddScramUser()
	topic.Produce(events(0, 0, 10)...)
	t.Setenv(passwordVariable, kafkatest.Password)
	file := passwordFile(t, kafkatest.Password)
	for _, c := range []struct {
		brokers string
		options Options
	}{
		{b.Nowhere + "," + b.Plain, Options{}},
		{b.TLS, Options{CAFile: b.CAFile, CertFile: b.CertFile, KeyFile: b.KeyFile}},
		{b.SASL, Options{SASL: saslPlain, User: kafkatest.User}},
		{b.SASL, Options{SASL: saslSHA256, User: kafkatest.User, PasswordFile: file}},
		{b.SASLOverTLS, Options{CAFile: b.CAFile, SASL: saslSHA512, User: kafkatest.User, PasswordFile: file}},
	} {
		f := newTrainer(t, scheme+c.brokers+"/"+topic.Name, c.options)
		f.wantEvents(f.cutTo(10), between(0, 10))
	}
}

func TestWrongSettingsAreNamedAtTheFirstStart(t *testing.T) {
	t.Parallel()
	b := kafkatest.Start(t)
	topic := b.NewTopic(t, 1)
	topic.Produce(events(0, 0, 1)...)
	stored := newTrainer(t, topic.URL, Options{}).cutTo(1)
	const guess = "a-wrong-password"
	wrong := passwordFile(t, guess)
	var trying sync.WaitGroup
	for _, c := range []struct {
		broker, want string
		options      Options
		// onWorkers says that the failure cannot be an outage, so a worker does not wait either.
		onWorkers bool
	}{
		{b.SASL, "check kafka.user and the password", Options{SASL: saslPlain, User: kafkatest.User, PasswordFile: wrong}, true},
		{b.SASL, "check kafka.user and the password", Options{SASL: saslSHA512, User: kafkatest.User, PasswordFile: wrong}, true},
		{b.Plain, "check kafka.sasl", Options{SASL: saslSHA256, User: kafkatest.User, PasswordFile: wrong}, true},
		{b.TLS, "check kafka.ca_file", Options{CAFile: b.OtherCAFile, CertFile: b.CertFile, KeyFile: b.KeyFile}, true},
		{b.TLS, "kafka.cert_file", Options{CAFile: b.CAFile}, false},
		{b.TLS, "kafka.tls", Options{}, false},
		{b.Plain, "kafka.tls", Options{CAFile: b.CAFile}, false},
		{b.SASL, "kafka.sasl", Options{}, false},
	} {
		f := newTrainer(t, scheme+c.broker+"/"+topic.Name, c.options)
		check := func(err error) {
			text := fmt.Sprint(err)
			if !fault.HasReason(err, fault.BadConfig) || !strings.Contains(text, c.want) || strings.Contains(text+f.noted(), guess) {
				t.Errorf("with %+v at %s got %v, want %q", c.options, c.broker, err, c.want)
			}
		}
		trying.Go(func() {
			_, err := f.source.Sample(f.ctx)
			check(err)
		})
		if c.onWorkers {
			trying.Go(func() {
				_, err := f.reader.Read(f.ctx, stored[0])
				check(err)
			})
		}
	}
	defer trying.Wait()

	unreachable := newTrainer(t, scheme+b.Nowhere+"/"+topic.Name, Options{})
	unknown := newTrainer(t, topic.URL+"-misspelt", Options{})
	_, err := unknown.source.Sample(unknown.ctx)
	wantFailure(t, err, fault.BadData, "no topic called "+topic.Name+"-misspelt")
	unreachable.await("the status", func() bool { return strings.Contains(unreachable.status(nil, nil).SourceError, b.Nowhere) })

	// An address that a broker names is held to the same rule as the user's. This one leads to the test's own broker.
	_, err = Options{SASL: saslPlain}.dial(t.Context(), "tcp", strings.Replace(b.SASL, "127.0.0.1", "0.0.0.0", 1))
	if !is[*settingError](err) {
		t.Errorf("plain without TLS beyond loopback gave %v", err)
	}
}

func TestBadSettingsAreRefusedWithoutABroker(t *testing.T) {
	const local, remote, secret = "kafka://localhost:9092/t", "kafka://localhost:9092,broker.invalid:9092/t", "hunter2"
	plain := Options{SASL: saslPlain, User: "u"}
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{URL: "kafka://[::1]:9092,b:1/a.b-c_d"}, ""},
		{Config{URL: local, Options: plain}, ""},
		{Config{URL: remote, Options: Options{SASL: saslPlain, User: "u", TLS: true}}, ""},
		{Config{URL: remote, Options: Options{SASL: saslPlain, User: "u", Insecure: true}}, ""},
		{Config{URL: remote, Options: plain}, "unencrypted to broker.invalid:9092"},
		{Config{URL: "kafka://u:" + secret + "@b:1/t"}, "no user, password"},
		{Config{URL: "kafka://u:a/" + secret + "@b:1/t"}, "no user, password"},
		{Config{URL: "kafka://b:1/t?password=" + secret}, "no user, password"},
		{Config{URL: "kafka://u:" + secret + "/t"}, "HOST:PORT/TOPIC"},
		{Config{URL: "kafka://b/t"}, "HOST:PORT/TOPIC"},
		{Config{URL: "kafka://b:1"}, "HOST:PORT/TOPIC"},
		{Config{URL: "kafka://b:1/a,b"}, "only letters"},
		{Config{URL: local, Options: Options{Start: "yesterday"}}, "kafka.start"},
		{Config{URL: local, Options: Options{SASL: "gssapi", User: "u"}}, "kafka.sasl"},
		{Config{URL: local, Options: Options{SASL: saslPlain}}, "kafka.user"},
		{Config{URL: local, Options: Options{User: "u"}}, "kafka.sasl"},
		{Config{URL: local, Options: Options{KeyFile: "key.pem"}}, "kafka.cert_file"},
		{Config{URL: local, Data: dataset.Options{Format: "csv"}}, "data.format"},
		{Config{URL: local, Data: dataset.Options{Encoding: "shift_jis"}}, "data.encoding"},
	} {
		err := c.config.Check()
		if c.want == "" {
			testkit.NoError(t, err)
			continue
		}
		wantFailure(t, err, fault.BadConfig, c.want)
		if strings.Contains(err.Error(), secret) {
			t.Errorf("the password is in %q", err)
		}
	}
	t.Setenv(passwordVariable, "")
	testkit.WantText(t, "the error", fmt.Sprint(plain.checkFiles()), "there is no password")
	plain.PasswordFile = secret
	if err := plain.checkFiles(); err == nil || strings.Contains(err.Error(), secret) {
		t.Errorf("a password in place of its file gave %v", err)
	}
}
