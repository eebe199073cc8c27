package job

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/trust"
)

const (
	secretVariable = "MUSTER_SECRET"
	secretFile     = "local-secret"
	maxSecretBytes = 64 << 10
)

// secure gives the process the keys that the user has named, if any, and refuses to face the network unprotected.
func (p *process) secure() (err error) {
	a, source := p.config.Access, secretVariable
	p.secret = []byte(os.Getenv(secretVariable))
	switch {
	case a.TLSCert != "":
		source = "--tls-cert"
		p.network.Keys, err = trust.FromFiles(a.TLSCert, a.TLSKey, a.TLSCA)
	case a.SecretFile != "":
		source = "--secret-file"
		if p.secret, err = readSecret(a.SecretFile); err == nil {
			err = p.useSecret(p.secret)
		}
	case len(p.secret) > 0:
		err = p.useSecret(p.secret)
	}
	if err != nil {
		return badConfig("%s: %v", source, err)
	}
	for flag, addr := range map[string]string{"--listen ": p.config.Listen, "--http ": a.HTTP} {
		// An address that does not resolve is refused when it is listened on.
		if local, err := net.ResolveTCPAddr("tcp", addr); err == nil && addr != "" {
			if err := p.network.Permit(flag+addr, local.IP); err != nil {
				return err
			}
		}
	}
	return nil
}

func readSecret(path string) ([]byte, error) {
	file, err := os.Open(path)
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		// What was given for a path may be the secret itself.
		return nil, failed.Err
	}
	defer file.Close()
	secret, err := io.ReadAll(io.LimitReader(file, maxSecretBytes+1))
	if len(secret) > maxSecretBytes {
		return nil, errors.New("the file is too large to be a secret")
	}
	return secret, err
}

// useSecret ignores what editors and shells put around a line.
func (p *process) useSecret(secret []byte) (err error) {
	p.secret = bytes.TrimSpace(bytes.TrimPrefix(secret, []byte("\uFEFF")))
	p.network.Keys, err = trust.FromSecret(p.secret)
	return err
}

// inventSecret gives a cluster on one machine a secret of its own, if it has no keys and may need some.
func (p *process) inventSecret() (invented bool, err error) {
	if p.network.Keys != nil || p.config.Access.Insecure {
		return false, nil
	}
	return true, p.useSecret([]byte(rand.Text() + rand.Text()))
}

// shareSecret leaves the secret where the supervisor's children can read it, as the user's file may have been a pipe.
// One that it has made goes in the job's folder if that is on this machine, for its owner to join nodes with.
func (s *supervisor) shareSecret(private string) error {
	invented, err := s.inventSecret()
	if err != nil || s.network.Keys == nil || s.config.Access.TLSCert != "" {
		return err
	}
	path := filepath.Join(private, secretFile)
	if err := os.WriteFile(path, append(s.secret, '\n'), 0o600); err != nil {
		return fault.Unwritable(err)
	}
	if s.config.Access.SecretFile = path; invented && filepath.IsAbs(s.config.Out) {
		s.publishSecret(filepath.Join(s.config.Out, secretFile))
	}
	return nil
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
