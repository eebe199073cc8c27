package launch

import (
	"cmp"
	"net"
	"net/netip"
	"regexp"

	"github.com/spf13/pflag"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/transport/rpc"
)

const loopback = "127.0.0.1:0"

// Access says where a process is reached, and by whom. It belongs to the process, so a job file has none of it.
type Access struct {
	// Advertise is the HOST or HOST:PORT at which others reach this node, if not the address that it listens on.
	Advertise string
	// SecretFile holds the secret that all of a job's nodes share. If it is empty, MUSTER_SECRET may hold the secret itself.
	SecretFile string
	// TLSCert, TLSKey and TLSCA name PEM files, and stand in for a secret.
	TLSCert, TLSKey, TLSCA string
	// Insecure allows listening beyond loopback with neither. A role that is started by hand then has no secret at all,
	// where it would have its user's own.
	Insecure bool
	// HTTP is the HOST:PORT of liveness, readiness and metrics, which are off without one. Pprof adds Go's profiles there.
	HTTP  string
	Pprof bool
	// Dashboard is the coordinator's page: a HOST:PORT, "off", or empty for a free port on loopback.
	Dashboard string
	// DashboardTokenFile holds the token that a dashboard beyond loopback needs. If it is empty, MUSTER_DASHBOARD_TOKEN may.
	DashboardTokenFile string
}

func (a *Access) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.Advertise, "advertise", a.Advertise, "the `HOST[:PORT]` at which other nodes reach this one")
	flags.StringVar(&a.SecretFile, "secret-file", a.SecretFile, "a `FILE` with the secret that the job's nodes share (default the text of MUSTER_SECRET)")
	flags.StringVar(&a.TLSCert, "tls-cert", a.TLSCert, "this node's own certificate, a PEM `FILE`, in place of a secret")
	flags.StringVar(&a.TLSKey, "tls-key", a.TLSKey, "the key of --tls-cert, a PEM `FILE`")
	flags.StringVar(&a.TLSCA, "tls-ca", a.TLSCA, "the authority that signs the job's certificates, a PEM `FILE`")
	flags.BoolVar(&a.Insecure, "insecure", a.Insecure, "use no secret, on loopback or beyond it, so that anyone who can connect can read and change the job")
	flags.StringVar(&a.HTTP, "http", a.HTTP, "serve /livez, /readyz and /metrics at `HOST:PORT`")
	flags.BoolVar(&a.Pprof, "pprof", a.Pprof, "serve /debug/pprof/ at the address of --http")
	flags.StringVar(&a.Dashboard, "dashboard", a.Dashboard, "the dashboard's `HOST:PORT`, or off (default a free port on loopback)")
	flags.StringVar(&a.DashboardTokenFile, "dashboard-token-file", a.DashboardTokenFile, "a `FILE` with the token that a dashboard beyond loopback needs (default the text of MUSTER_DASHBOARD_TOKEN)")
}

func (a Access) validate() error {
	given := 0
	for _, file := range []string{a.TLSCert, a.TLSKey, a.TLSCA} {
		given += min(len(file), 1)
	}
	host, port := rpc.SplitAdvertised(a.Advertise)
	_, notIP := netip.ParseAddr(host)
	switch {
	case given == 1 || given == 2:
		return setting.Invalid("--tls-cert, --tls-key and --tls-ca: give all three or none")
	case given > 0 && a.SecretFile != "":
		return setting.Invalid("--secret-file: give a secret or certificates, not both")
	case a.Pprof && a.HTTP == "":
		return setting.Invalid("--pprof: needs --http HOST:PORT, where the profiles are served")
	case a.Advertise != "" && (notIP != nil && !hostName.MatchString(host) || net.ParseIP(host).IsUnspecified() || port == "0"):
		return setting.Invalid("--advertise: %q is not a HOST or HOST:PORT that another node could reach", a.Advertise)
	case port != "":
		return cmp.Or(checkAddress("--advertise", a.Advertise), checkAddress("--http", a.HTTP))
	}
	return checkAddress("--http", a.HTTP)
}

var hostName = regexp.MustCompile(`^\w[\w.-]*$`)
