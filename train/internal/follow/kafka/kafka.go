// Package kafka follows a topic.
//
// The job keeps its own offsets, and joins no consumer group. The coordinator fetches what is committed beyond its cursor, and keeps only
// each record's offset, time and checksum. It cuts those into ranges, oldest first. A range lists the very offsets that are rows, so
// markers, aborted transactions, tombstones and gaps are settled once, before it is stored.
//
// A worker fetches those offsets. Compaction may have removed some since the range was cut, or since an earlier attempt at it. A row's
// place in the range follows from the list and not from what is left, so the other rows stay in the batches that they were in.
//
// Both sides send plain Fetch requests rather than use a consumer, as they must know where a fetch ended even if it held no row.
package kafka

import (
	"cmp"
	"errors"
	"net"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/source"
)

const (
	scheme           = "kafka://"
	passwordVariable = "MUSTER_KAFKA_PASSWORD"

	earliest, latest = "earliest", "latest"
	saslPlain        = "plain"
	saslSHA256       = "scram-sha-256"
	saslSHA512       = "scram-sha-512"
)

// Names reports whether a location is a topic.
func Names(location string) bool { return strings.HasPrefix(location, scheme) }

// Options has a field for each key of the kafka section. They reach the workers and the job's folder, so none holds a secret.
type Options struct {
	Start       string
	LostRecords string

	TLS      bool
	CAFile   string
	CertFile string
	KeyFile  string

	SASL         string
	User         string
	PasswordFile string
	Insecure     bool
}

// Settings declares the keys.
func (o *Options) Settings() setting.Table {
	return setting.Table{
		{Key: "kafka.start", To: &o.Start, Unset: earliest,
			Help: "Where a new job starts: earliest, latest, or a time such as 2026-01-31T00:00:00Z. A resume uses its stored offsets."},
		{Key: "kafka.lost_records", To: &o.LostRecords, Unset: "fail", Choices: []string{"fail", "skip"},
			Help: "What to do when the topic no longer has records that the job has yet to train on."},
		{Key: "kafka.tls", To: &o.TLS,
			Help: "Whether to use TLS. kafka.ca_file and kafka.cert_file turn it on too."},
		{Key: "kafka.ca_file", To: &o.CAFile, Path: true, Unset: "the system's",
			Help: "A PEM file of the authorities that may sign the brokers' certificates."},
		{Key: "kafka.cert_file", To: &o.CertFile, Path: true,
			Help: "A PEM file of a client certificate."},
		{Key: "kafka.key_file", To: &o.KeyFile, Path: true,
			Help: "A PEM file of that certificate's key."},
		{Key: "kafka.sasl", To: &o.SASL, Unset: "none", Choices: []string{saslPlain, saslSHA256, saslSHA512},
			Help: "The SASL mechanism."},
		{Key: "kafka.user", To: &o.User,
			Help: "The user's name for SASL."},
		{Key: "kafka.password_file", To: &o.PasswordFile, Path: true, Unset: "the text of " + passwordVariable,
			Help: "A file that holds the password for SASL. The coordinator and each worker read it whenever they connect."},
		{Key: "kafka.insecure", To: &o.Insecure,
			Help: "Whether SASL's plain may send the password beyond loopback without TLS."},
	}
}

func (o Options) usesTLS() bool   { return o.TLS || o.CAFile != "" || o.CertFile != "" }
func (o Options) skipsLost() bool { return o.LostRecords == "skip" }

// startTime returns the time that ListOffsets takes for kafka.start.
func (o Options) startTime() (int64, error) {
	switch o.Start {
	case "", earliest:
		return earliestOffset, nil
	case latest:
		return latestOffset, nil
	}
	at, err := time.Parse(time.RFC3339, o.Start)
	if err != nil {
		return 0, setting.Invalid("kafka.start: must be earliest, latest or a time such as 2026-01-31T00:00:00Z, not %q", o.Start)
	}
	return max(at.UnixMilli(), 0), nil
}

// Config says what to follow. It is plain data.
type Config struct {
	// URL is kafka://HOST:PORT/TOPIC, with commas between several brokers.
	URL     string
	Options Options
	Data    dataset.Options
}

// Absolute returns the form of c that means the same in any working directory.
func (c Config) Absolute() Config {
	for _, path := range []*string{&c.Options.CAFile, &c.Options.CertFile, &c.Options.KeyFile, &c.Options.PasswordFile} {
		if full, err := filepath.Abs(*path); err == nil && *path != "" {
			*path = full
		}
	}
	return c
}

// Check refuses a bad URL or bad options, without asking a broker. Its error repeats nothing that could be a password.
func (c Config) Check() error {
	brokers, _, err := parseURL(c.URL)
	if err != nil {
		return setting.Invalid("data.train: %v", err)
	}
	o := c.Options
	_, badStart := o.startTime()
	if err := cmp.Or(o.Settings().Check(), badStart); err != nil {
		return err
	}
	switch format := source.Format(c.Data.Format); {
	case format != "" && format != source.JSONL && format != source.TFRecord:
		return setting.Invalid("data.format: a topic's records are JSON objects (jsonl) or tf.Example (tfrecord), not %s", format)
	case c.Data.Encoding != "" && source.CharsetName(c.Data.Encoding) != source.CharsetName("utf-8"):
		return setting.Invalid("data.encoding: a topic's records are read as UTF-8")
	case (o.CertFile == "") != (o.KeyFile == ""):
		return setting.Invalid("kafka.cert_file: it and kafka.key_file go together")
	case o.SASL != "" && o.User == "":
		return setting.Invalid("kafka.user: kafka.sasl needs it")
	case o.SASL == "" && o.User+o.PasswordFile != "":
		return setting.Invalid("kafka.sasl: name the mechanism, without which kafka.user and kafka.password_file have no effect")
	}
	for _, broker := range brokers {
		if err := o.checkExposure(broker); err != nil {
			return setting.Invalid("%v", err)
		}
	}
	return nil
}

var (
	hostName  = regexp.MustCompile(`^[\w.:%-]+$`)
	topicName = regexp.MustCompile(`^[\w.-]{1,249}$`)
)

// parseURL takes a topic's URL apart. Its error repeats no part of the URL.
func parseURL(url string) (brokers []string, topic string, err error) {
	if strings.ContainsAny(url, "@?") {
		return nil, "", errors.New("a topic's URL takes no user, password or parameters; set kafka.sasl and kafka.user, " +
			"and put the password in kafka.password_file or " + passwordVariable)
	}
	const form = "a topic is kafka://HOST:PORT/TOPIC, with commas between several brokers"
	hosts, topic, _ := strings.Cut(strings.TrimPrefix(url, scheme), "/")
	if !topicName.MatchString(topic) {
		return nil, "", errors.New(form + ", and its name has only letters, digits, points, dashes and underscores")
	}
	brokers = strings.Split(hosts, ",")
	for _, broker := range brokers {
		host, port, badAddress := net.SplitHostPort(broker)
		number, badPort := strconv.ParseUint(port, 10, 16)
		if badAddress != nil || badPort != nil || number == 0 || !hostName.MatchString(host) {
			return nil, "", errors.New(form)
		}
	}
	return brokers, topic, nil
}
