package cli

import (
	"io"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/cmd/internal/serve"
	"github.com/muster/muster/internal/launch/setting"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve DIR", Short: "Answer requests with a job's model, and move to each version that it publishes", Args: arguments("DIR"),
		Example: `  muster serve clicks
  curl localhost:8000/predict -d '{"user_id": 7, "ad_id": 12}'
  muster serve s3://bucket/clicks --listen :8000 --token-file token`,
	}
	var config serve.Config
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&config.Listen, "listen", serve.DefaultListen, "the `HOST:PORT` for both REST and gRPC")
	flags.StringVar(&config.Name, "name", "", "the model's `NAME` in requests (default the folder's)")
	addServingFlags(flags, &config)
	flags.StringVar(&config.Access.TokenFile, "token-file", "",
		"a `FILE` with the token that callers must show (default the text of "+serve.TokenVariable+")")
	flags.StringVar(&config.Access.Cert, "tls-cert", "", "serve TLS with the certificate in this PEM `FILE`")
	flags.StringVar(&config.Access.Key, "tls-key", "", "the PEM `FILE` of that certificate's key")
	flags.StringVar(&config.Access.Authority, "tls-ca", "", "take only callers with a certificate from an authority in this PEM `FILE`")
	flags.BoolVar(&config.Access.Insecure, "insecure", false, "let anyone ask, also beyond loopback")
	delay := flags.Duration("drain-delay", time.Second, "after SIGTERM, go on for this `DURATION` with readiness off")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := refuseZeros(flags); err != nil {
			return err
		}
		config.Dir, config.Release = args[0], version()
		return serveFolder(cmd, config, *delay)
	}
	return cmd
}

// addServingFlags adds the flags that muster deploy passes on.
func addServingFlags(flags *pflag.FlagSet, config *serve.Config) {
	flags.Int64Var(&config.Version, "version", 0, "serve only version `N` (default always the latest)")
	flags.IntVar(&config.MaxBodyMiB, "max-body", serve.DefaultBodyMiB, "the most `MIB` in a request, also once it is decompressed")
	flags.IntVar(&config.MaxRows, "max-rows", serve.DefaultRows, "take at most `N` rows in a request")
	flags.IntVar(&config.MaxRequests, "max-requests", serve.DefaultRequests, "refuse a request while `N` are in flight")
}

// refuseZeros refuses a stated 0, which a serve.Config would take for the default.
func refuseZeros(flags *pflag.FlagSet) error {
	for _, name := range []string{"version", "max-body", "max-rows", "max-requests"} {
		if flags.Changed(name) && flags.Lookup(name).Value.String() == "0" {
			return setting.Invalid("--%s must be at least 1", name)
		}
	}
	return nil
}

// serveFolder serves until a signal, and then drains. A second signal ends it at once.
func serveFolder(cmd *cobra.Command, config serve.Config, delay time.Duration) error {
	running, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	// A reader of the log that has left must not end the server.
	signal.Ignore(syscall.SIGPIPE)
	// The weights are mapped, so the heap is tiny, and Go would collect it every few requests. These pages are never touched.
	ballast := make([]byte, 32<<20)
	defer runtime.KeepAlive(ballast)
	config.Log = servingLog(cmd.ErrOrStderr())
	server, err := serve.Start(running, config)
	if err != nil && running.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	out := console.New(cmd.OutOrStdout())
	out.Line("serving %s at %s", server.Name(), server.URL())
	if state := server.State(); state.Version == 0 {
		out.Line("waiting for the job's first version")
	} else {
		out.Line("version %d", state.Version)
	}
	<-running.Done()

	draining, hurry := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer hurry()
	config.Log.Info("draining")
	server.Drain(draining, delay)
	return server.Close()
}

// servingLog thins out a line that repeats, as a client could otherwise fill a disk with it.
func servingLog(out io.Writer) *zap.Logger {
	format := zap.NewDevelopmentEncoderConfig()
	format.ConsoleSeparator = " "
	core := zapcore.NewCore(zapcore.NewConsoleEncoder(format), zapcore.Lock(zapcore.AddSync(out)), zap.InfoLevel)
	return zap.New(zapcore.NewSamplerWithOptions(core, time.Second, 10, 0))
}
