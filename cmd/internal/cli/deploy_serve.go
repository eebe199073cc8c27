package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/cmd/internal/deploy"
	"github.com/muster/muster/cmd/internal/serve"
	"github.com/muster/muster/internal/launch/setting"
)

func deployServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve DIR", Short: "Print a Deployment and a Service that run muster serve on Kubernetes", Args: arguments("DIR"),
		Example: "  muster deploy serve s3://jobs/clicks --image example.com/muster:1 --env-from aws --pods 3 | kubectl apply -f -",
	}
	pods := deployment{system: deploy.Kubernetes, options: "image volume env-from service-account cpus memory tmp-size"}
	options, _ := pods.addOptions(cmd)
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Lookup("tmp-size").Usage = "the room that each pod asks for in /tmp, where a model from S3 lies, a `SIZE` (default 4G)"
	var serving deploy.Serving
	flags.IntVar(&serving.Pods, "pods", 2, "run `N` servers")
	flags.StringVar(&serving.TLSSecret, "tls-secret", "", "serve TLS with the tls.crt and tls.key of this `SECRET`")
	flags.BoolVar(&serving.ClientCertificates, "client-certificates", false,
		"take certificates from that Secret's ca.crt, in place of a token")
	flags.BoolVar(&serving.Insecure, "insecure", false, "let anyone ask")
	folder := flags.String("write", "", "write the file into `DIR`, and print its path")

	var config serve.Config
	flags.StringVar(&config.Name, "model-name", "", "the model's `NAME` in requests (default the folder's)")
	passed := pflag.NewFlagSet("", pflag.ContinueOnError)
	addServingFlags(passed, &config)
	flags.AddFlagSet(passed)

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := refuseZeros(flags); err != nil {
			return err
		}
		if !serve.FitName(config.Name) {
			return setting.Invalid("--model-name: %.80q must consist of %s", config.Name, serve.NameRule)
		}
		config.Dir, serving.Dir = args[0], args[0]
		config, err = config.Resolve()
		if err != nil {
			return err
		}
		serving.Flags = []deploy.Flag{{Name: "name", Value: config.Name}}
		passed.VisitAll(func(f *pflag.Flag) {
			if f.Changed {
				serving.Flags = append(serving.Flags, deploy.Flag{Name: f.Name, Value: f.Value.String()})
			}
		})
		serving.Options, err = pods.complete(*options)
		if err != nil {
			return err
		}
		files, err := deploy.RenderServing(serving)
		if err != nil {
			return err
		}
		return emit(cmd.OutOrStdout(), files, *folder)
	}
	return cmd
}
