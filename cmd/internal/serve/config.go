package serve

import (
	"cmp"
	"regexp"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/storage"
)

// The defaults of a [Config].
const (
	DefaultListen   = "127.0.0.1:8000"
	DefaultBodyMiB  = 16
	DefaultRows     = 65536
	DefaultRequests = 256
)

// The limits that no flag changes.
const (
	// maxValues bounds the values of a request, and those of its reply.
	maxValues = 1 << 22
	// maxTensors is as many as a file may have columns.
	maxTensors     = 20000
	maxDimensions  = 8
	maxConnections = 4096
	maxHeaderBytes = 32 << 10

	// A body of over largeBody bytes grows several times as it is decoded, so at most maxLarge of them are in flight.
	largeBody, maxLarge = 1 << 20, 8
	// largeReply is the values in a reply beyond which its request counts as large, however few bytes it has.
	largeReply = 1 << 17

	// headerTimeout is for a handshake or a request's headers, readTimeout for all of a request, and replyTimeout for it and its reply.
	headerTimeout = 5 * time.Second
	readTimeout   = 20 * time.Second
	replyTimeout  = time.Minute
	idleTimeout   = 2 * time.Minute
	// scoringTimeout leaves time to tell the client, even after the slowest body.
	scoringTimeout = 30 * time.Second
	// DrainTimeout is how long the requests in flight may hold up a server's end.
	DrainTimeout = 25 * time.Second
)

// Config says what to serve, and to whom. Only Dir is needed.
type Config struct {
	// Dir is a job's folder.
	Dir    string
	Listen string
	// Name is the model's name in requests. It defaults to the folder's.
	Name string
	// Version pins one.
	Version int64
	Access  Access
	// MaxBodyMiB and MaxRows bound one request, and MaxRequests those in flight.
	MaxBodyMiB, MaxRows, MaxRequests int
	// Release is the version of Muster, for the server's metadata.
	Release string
	Log     *zap.Logger
}

// unfitInName matches what would not survive as one part of a URL's path.
var unfitInName = regexp.MustCompile(`[^\pL\pN_.=+@-]|^\.+$`)

// NameRule says what a model's name may consist of.
const NameRule = "letters, digits and the signs _.=+@-"

// FitName reports whether a name keeps to the [NameRule].
func FitName(name string) bool { return !unfitInName.MatchString(name) }

// Resolve checks the settings and fills in their defaults. It reads no file, so it suits settings that are meant for another machine.
func (c Config) Resolve() (Config, error) {
	if !FitName(c.Name) {
		return c, setting.Invalid("--name: %.80q must consist of %s", c.Name, NameRule)
	}
	c.Name = cmp.Or(c.Name, unfitInName.ReplaceAllString(storage.FolderName(c.Dir), "-"))
	c.Listen = cmp.Or(c.Listen, DefaultListen)
	c.MaxBodyMiB = cmp.Or(c.MaxBodyMiB, DefaultBodyMiB)
	c.MaxRows = cmp.Or(c.MaxRows, DefaultRows)
	c.MaxRequests = cmp.Or(c.MaxRequests, DefaultRequests)
	c.Log = cmp.Or(c.Log, zap.NewNop())
	switch {
	case c.Version < 0:
		return c, setting.Invalid("--version: versions count from 1")
	case c.MaxBodyMiB < 1 || c.MaxBodyMiB > 1024:
		return c, setting.Invalid("--max-body must be from 1 to 1024")
	case c.MaxRows < 1 || c.MaxRows > maxValues:
		return c, setting.Invalid("--max-rows must be from 1 to %d", maxValues)
	case c.MaxRequests < 1:
		return c, setting.Invalid("--max-requests must be at least 1")
	}
	return c, setting.CheckAddress("--listen", c.Listen)
}

func (c Config) maxBody() int { return c.MaxBodyMiB << 20 }
