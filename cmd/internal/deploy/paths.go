package deploy

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/cmd/internal/jobfile"
	"github.com/muster/muster/internal/launch/setting"
)

const (
	// objectName is the form of a name in Kubernetes.
	objectName = `[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?`
	// configFolder is where a pod finds the job file.
	configFolder = "/etc/muster"
)

// mount is a PersistentVolumeClaim, and where every pod sees it.
type mount struct{ Claim, Path string }

func (p *plan) ConfigFolder() string { return configFolder }

func (p *plan) readVolumes() error {
	for _, text := range p.Volumes {
		if err := cmp.Or(checkText([]string{text}), match("volume", cmp.Or(text, ":"), objectName+`:/[^:]+`, "CLAIM:/PATH")); err != nil {
			return err
		}
		claim, path, _ := strings.Cut(text, ":")
		path = filepath.Clean(path)
		if within(configFolder, path) || within(codeFolder, path) || path == "/" {
			return setting.Invalid("--volume: the pods need %s for themselves", path)
		}
		if slices.ContainsFunc(p.Mounts, func(m mount) bool { return m.Claim == claim || m.Path == path }) {
			return setting.Invalid("--volume: the claim or the path of %q is given twice", text)
		}
		p.Mounts = append(p.Mounts, mount{claim, path})
	}
	return nil
}

func within(path, folder string) bool { return strings.HasPrefix(path+"/", folder+"/") }

func (p *plan) onVolume(path string) bool {
	return slices.ContainsFunc(p.Mounts, func(m mount) bool { return within(path, m.Path) })
}

// jobFile returns the job file's path as the coordinator sees it, if there is one.
func (p *plan) jobFile() (string, error) {
	path := p.Source.Path
	if path == "" {
		return "", nil
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return "", setting.Invalid("%s: a deployment needs a job file that can be read again", path)
	}
	if !p.System.Containers() {
		return filepath.Abs(path)
	}
	text, err := os.ReadFile(path)
	p.FileText = string(text)
	return configFolder + "/job.yaml", err
}

// resolve makes a path mean the same wherever a node starts.
func (p *plan) resolve(flag, path string) (string, error) {
	if path == "" || strings.Contains(path, "://") {
		return path, nil
	}
	path, err := filepath.Abs(path)
	if err == nil && p.System.Containers() && !p.onVolume(path) {
		err = setting.Invalid("--%s: no pod would see %s: "+
			"mount its volume with --volume CLAIM:PATH, or keep data and the job's folder at s3:// URLs", flag, path)
	}
	return path, err
}

// pathFlags restate the paths that would otherwise depend on the working directory, or on where the job file is.
func (p *plan) pathFlags() (flags []Flag, err error) {
	for _, s := range p.Settings.Table() {
		// With --out, a coordinator finds its last good job file even when the present one is broken.
		needed := p.System.Containers() || p.overridden(s.Key) || s.Key == "out"
		if path, isText := s.To.(*string); isText && s.Path && s.Flag == "" {
			restated, err := p.restate(s.Key, *path)
			if err != nil {
				return nil, err
			}
			flags = append(flags, restated...)
		}
		if !s.Path || s.Flag == "" || !needed {
			continue
		}
		paths, isList := s.Value().Interface().([]string)
		if !isList {
			paths = []string{s.Value().String()}
		}
		for _, path := range paths {
			if path, err = p.resolve(s.Flag, path); err != nil {
				return nil, err
			}
			flags = append(flags, changed(s.Flag, path, "")...)
		}
	}
	return flags, nil
}

// restate does the same for a key that has no flag, such as kafka.ca_file. What was given by --set is passed on as it is.
func (p *plan) restate(key, path string) ([]Flag, error) {
	given := slices.ContainsFunc(p.Source.Overrides, func(o jobfile.Override) bool { return o.Sets(key) })
	switch {
	case path == "", !given && !p.System.Containers():
		return nil, nil
	case given && !filepath.IsAbs(path):
		return nil, setting.Invalid("--set %s: give an absolute path, as the nodes start in another folder", key)
	}
	path, err := p.resolve("set "+key, path)
	if err != nil || given {
		return nil, err
	}
	return []Flag{{"set", key + "=" + path}}, nil
}

// accessFlags name files. What is in them is never read here.
func (p *plan) accessFlags() (flags []Flag, err error) {
	a := &p.Process.Access
	if a.DashboardTokenFile, err = p.resolve("dashboard-token-file", a.DashboardTokenFile); err != nil {
		return nil, err
	}
	for _, f := range []Flag{{"secret-file", a.SecretFile}, {"tls-cert", a.TLSCert}, {"tls-key", a.TLSKey}, {"tls-ca", a.TLSCA}} {
		if f.Value, err = p.resolve(f.Name, f.Value); err != nil {
			return nil, err
		}
		flags = append(flags, changed(f.Name, f.Value, "")...)
	}
	return append(flags, changed("insecure", a.Insecure, false)...), nil
}
