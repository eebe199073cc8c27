// Package deploy writes what a scheduler or a service manager needs to run a job.
package deploy

import (
	"cmp"
	"embed"
	"regexp"
	"strings"
	"text/template"
	"time"

	"github.com/muster/muster/cmd/internal/jobfile"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/job"
)

//go:embed templates
var templates embed.FS

// System is something that starts and restarts processes.
type System string

// The systems, by the names of their commands.
const (
	Kubernetes  System = "kubernetes"
	TFJob       System = "tfjob"
	Slurm       System = "slurm"
	Systemd     System = "systemd"
	Supervisord System = "supervisord"
)

// Containers reports whether the system's nodes see nothing of this machine's files.
func (s System) Containers() bool { return s == Kubernetes || s == TFJob }

// Job is what is deployed.
type Job struct {
	// Settings are the job file's, with the flags applied.
	Settings jobfile.Settings
	// Source is where they came from, and Flags are the command line's flags for the coordinator.
	Source jobfile.Source
	Flags  []Flag
	// Process has the flags that are no keys: the coordinator's address, labels and access.
	Process     job.Config
	RestartCode int
	// Script is a Python program that takes the place of muster, and ScriptFlags are its own.
	Script      string
	ScriptFlags []string
	Options
}

// Flag is a name, without its dashes, and one value.
type Flag struct{ Name, Value string }

// Options are the settings of the deployment itself. Each system has some of them.
type Options struct {
	Name, Program, Python, User    string
	Image, ServiceAccount, EnvFrom string
	// Volumes are each CLAIM:PATH.
	Volumes []string
	// CPUs and Memory are those of each node.
	CPUs   int
	Memory string
	// TmpSize is the room in each pod's /tmp, and TmpClass is the StorageClass of a volume for it.
	TmpSize, TmpClass string
}

// File is one file of a deployment.
type File struct{ Name, Text string }

// Render returns a system's files for a job. Its errors have the reason bad_config.
func Render(system System, j Job) ([]File, error) {
	p, err := newPlan(system, j)
	if err != nil {
		return nil, err
	}
	set, err := parseTemplates()
	if err != nil {
		return nil, err
	}
	var files []File
	add := func(suffix, name string, n node) {
		var text strings.Builder
		err = cmp.Or(err, set.ExecuteTemplate(&text, name, n))
		files = append(files, File{j.Name + suffix, text.String()})
	}
	switch system {
	case Kubernetes, TFJob:
		add(".yaml", string(system)+".yaml", p.Coordinator)
	case Slurm:
		add(".sbatch", "slurm.sh", p.Coordinator)
	case Supervisord:
		add(".conf", "supervisord.conf", p.Coordinator)
	case Systemd:
		add(".target", "systemd.target", p.Coordinator)
		add("-coordinator.service", "systemd.service", p.Coordinator)
		add("-ps@.service", "systemd.service", p.Server)
		add("-worker@.service", "systemd.service", p.Worker)
	}
	return files, err
}

func parseTemplates() (*template.Template, error) {
	set := template.New("").Funcs(quoting)
	include := func(name string, data any) (string, error) {
		var text strings.Builder
		err := set.ExecuteTemplate(&text, name, data)
		return text.String(), err
	}
	pod := func(depth int, n node) (string, error) {
		text, err := include("pod", n)
		return indent(depth, text), err
	}
	return set.Funcs(template.FuncMap{"include": include, "indent": indent, "pod": pod}).ParseFS(templates, "templates/*")
}

var lineStart = regexp.MustCompile(`(?m)^.`)

// indent moves each line that is not empty.
func indent(depth int, text string) string {
	return lineStart.ReplaceAllString(text, strings.Repeat(" ", depth)+"$0")
}

// seconds rounds up.
func seconds(d time.Duration) int { return int((d + time.Second - 1) / time.Second) }

// match checks a flag's value if it has one.
func match(flag, value, pattern, meaning string) error {
	if value != "" && !regexp.MustCompile("^(?:"+pattern+")$").MatchString(value) {
		return setting.Invalid("--%s: must be %s, not %.80q", flag, meaning, value)
	}
	return nil
}
