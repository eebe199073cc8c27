package deploy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/cmd/internal/serve"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/storage"
)

const (
	servingPort = 8000
	// drainDelay is how long a pod that is ending may still be sent new connections.
	drainDelay = 10 * time.Second
)

// Serving is a deployment of muster serve.
type Serving struct {
	// Dir is the job's folder, and Flags are passed on to the command.
	Dir   string
	Flags []Flag
	Pods  int
	// TLSSecret names a Secret with tls.crt and tls.key. With ClientCertificates its ca.crt says who may ask, in place of a token.
	TLSSecret                    string
	ClientCertificates, Insecure bool
	Options
}

// servingPods is what the template knows.
type servingPods struct {
	node
	TLSSecret  string
	NeedsToken bool
}

func (servingPods) Port() int             { return servingPort }
func (servingPods) TokenVariable() string { return serve.TokenVariable }
func (servingPods) StopSeconds() int      { return seconds(drainDelay + serve.DrainTimeout + exitTime) }

func (s servingPods) Scheme() string {
	if s.TLSSecret != "" {
		return "HTTPS"
	}
	return "HTTP"
}

// RenderServing returns a Service and a Deployment for Kubernetes. Its errors have the reason bad_config.
func RenderServing(s Serving) ([]File, error) {
	p := &plan{Job: Job{Options: s.Options}, System: Kubernetes}
	if err := cmp.Or(s.check(), p.checkOptions(), p.readMemory(), p.readVolumes(), p.readTmp()); err != nil {
		return nil, err
	}
	dir, err := storage.Abs(s.Dir)
	if err != nil {
		return nil, err
	}
	if !storage.Remote(dir) && !p.onVolume(dir) {
		return nil, setting.Invalid(
			"no pod would see %s: mount its volume with --volume CLAIM:PATH, or keep the job's folder at an s3:// URL", dir)
	}
	command := []string{p.Program, "serve", dir}
	for _, f := range slices.Concat(s.Flags, s.ownFlags()) {
		command = append(command, "--"+f.Name+"="+f.Value)
	}
	if err := checkText(append([]string{p.Python}, command...)); err != nil {
		return nil, err
	}
	set, err := parseTemplates()
	if err != nil {
		return nil, err
	}
	pods := servingPods{node: node{p, "serve", s.Pods, command}, TLSSecret: s.TLSSecret, NeedsToken: !s.Insecure && !s.ClientCertificates}
	var text strings.Builder
	err = set.ExecuteTemplate(&text, "serve.yaml", pods)
	return []File{{p.Name + "-serve.yaml", text.String()}}, err
}

func (s Serving) check() error {
	switch {
	case s.Pods < 1:
		return setting.Invalid("--pods: must be a number from 1, not %d", s.Pods)
	case s.ClientCertificates && s.TLSSecret == "":
		return setting.Invalid("--client-certificates: give --tls-secret too, whose ca.crt signs them")
	case s.ClientCertificates && s.Insecure:
		return setting.Invalid("--insecure lets anyone ask, so it cannot go with --client-certificates")
	}
	if err := storage.Check(s.Dir); err != nil {
		return setting.Invalid("%v", err)
	}
	return match("tls-secret", s.TLSSecret, objectName, "the name of a Secret")
}

func (s Serving) ownFlags() []Flag {
	flags := []Flag{{"listen", fmt.Sprint(":", servingPort)}, {"drain-delay", drainDelay.String()}}
	if s.TLSSecret != "" {
		flags = append(flags, Flag{"tls-cert", configFolder + "/tls.crt"}, Flag{"tls-key", configFolder + "/tls.key"})
	}
	if s.ClientCertificates {
		flags = append(flags, Flag{"tls-ca", configFolder + "/ca.crt"})
	}
	return append(flags, changed("insecure", s.Insecure, false)...)
}
