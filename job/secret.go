package job

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/setting"
	"github.com/muster/muster/internal/trust"
)

const (
	secretVariable = "MUSTER_SECRET"
	secretFile     = "local-secret"
	// maxSecretBytes fits any pipe.
	maxSecretBytes = 4 << 10
)

// secure gives the process the keys that the user has named, if any, and refuses to face the network unprotected.
func (p *process) secure() (err error) {
	a, source := p.config.Access, secretVariable
	secret := []byte(os.Getenv(secretVariable))
	switch {
	case a.TLSCert != "":
		source = "--tls-cert"
		p.network.Keys, err = trust.FromFiles(a.TLSCert, a.TLSKey, a.TLSCA, func(err error) {
			p.log.Warn("the certificate has changed and cannot be used, so the last good one stays", zap.Error(err))
		})
	case p.parent != nil:
		if len(p.parent.secret) > 0 {
			err = p.useSecret(p.parent.secret)
		}
	case a.SecretFile != "":
		source = "--secret-file"
		if secret, err = readSecret(a.SecretFile); err == nil {
			err = p.useSecret(secret)
		}
	case len(secret) > 0:
		err = p.useSecret(secret)
	}
	if err != nil {
		return setting.Invalid("%s: %v", source, err)
	}
	if p.network.Permit("", resolve(a.HTTP)) != nil {
		return setting.Invalid("--http %s is beyond loopback, which needs a secret, from --secret-file or MUSTER_SECRET, or else --insecure. The probes and metrics are public either way", a.HTTP)
	}
	p.config.Listen = cmp.Or(p.config.Listen, p.network.DefaultListen())
	return p.network.Permit("listening on "+p.config.Listen, resolve(p.config.Listen))
}

// resolve gives loopback for no address, and for a bad one, which is refused when it is listened on.
func resolve(addr string) net.IP {
	if local, err := net.ResolveTCPAddr("tcp", addr); err == nil && addr != "" {
		return local.IP
	}
	return net.IPv6loopback
}

func readSecret(path string) ([]byte, error) {
	file, err := os.Open(path)
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		// What was given for a path may be the secret itself.
		return nil, failed.Err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxSecretBytes+1))
}

// useSecret alone sets the secret, so that always fits a pipe. It ignores what editors and shells put around a line.
func (p *process) useSecret(secret []byte) (err error) {
	if len(secret) > maxSecretBytes {
		return fmt.Errorf("it is over %d bytes, and so hardly a secret", maxSecretBytes)
	}
	p.secret = bytes.TrimSpace(bytes.TrimPrefix(secret, []byte("\uFEFF")))
	p.network.Keys, err = trust.FromSecret(p.secret)
	return err
}

// inventSecret gives a cluster on one machine a secret of its own, unless it has keys, or is told to have none and to use TCP.
func (p *process) inventSecret() (invented bool, err error) {
	c := p.config
	if p.network.Keys != nil || c.Access.Insecure && (c.Cluster.Sockets == "tcp" || !resolve(c.Listen).IsLoopback()) {
		return false, nil
	}
	return true, p.useSecret([]byte(rand.Text() + rand.Text()))
}

// keepSecret puts one that it has made in the job's folder, if that is on this machine, for its owner to join nodes with.
func (s *supervisor) keepSecret() error {
	invented, err := s.inventSecret()
	if invented && filepath.IsAbs(s.config.Out) {
		s.publishSecret(filepath.Join(s.config.Out, secretFile))
	}
	return err
}

// secretPipe returns a file from which one child can read the secret. The user's own may have been a pipe too.
func (s *supervisor) secretPipe() (*os.File, error) {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	if _, err := ours.Write(s.secret); err != nil {
		theirs.Close()
		return nil, err
	}
	return theirs, nil
}

// publishSecret does without, if the file system cannot keep a file to its owner.
func (s *supervisor) publishSecret(path string) {
	_ = os.Remove(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	s.litter = append(s.litter, path)
	if info, err := file.Stat(); err == nil && info.Mode().Perm()&0o077 == 0 {
		_, _ = file.Write(append(s.secret, '\n'))
	}
}
