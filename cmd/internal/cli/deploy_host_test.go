package cli

import (
	"os/user"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/internal/testing/testkit"
)

// wantInEveryRole checks that a system's files have each part once for each of the three roles.
func wantInEveryRole(t *testing.T, system string, args []string, parts ...string) string {
	t.Helper()
	text := wantPrinted(t, system, args, parts...)
	for _, part := range parts {
		if n := strings.Count(text, part); n != 3 {
			t.Errorf("deploy %s %v printed %q %d times, want 3:\n%s", system, args, part, n, text)
		}
	}
	return text
}

func TestEveryPodAsksForRoomForItsTemporaryFiles(t *testing.T) {
	for _, system := range []string{"kubernetes", "tfjob"} {
		wantInEveryRole(t, system, nil, "ephemeral-storage: 4096Mi", "{name: tmp, emptyDir: {}}")
		wantInEveryRole(t, system, []string{"--tmp-size=50G", "--cpus=2"}, "ephemeral-storage: 51200Mi", `cpu: "2"`)
		text := wantInEveryRole(t, system, []string{"--tmp-size=1G", "--tmp-class=1e3"},
			"ephemeral-storage: 256Mi", `storageClassName: "1e3"`, "{storage: 1024Mi}", "mountPath: /tmp}")
		for document := range strings.SplitSeq(text, "\n---\n") {
			testkit.NoError(t, yaml.Unmarshal([]byte(document), new(any)))
		}
		text = wantInEveryRole(t, system, []string{"--volume=scratch:/tmp/"}, "ephemeral-storage: 256Mi", `mountPath: "/tmp"`)
		if strings.Contains(text, "name: tmp") {
			t.Errorf("%s has two volumes at /tmp:\n%s", system, text)
		}
	}
}

func TestTheLivenessProbeOutlastsLostAfter(t *testing.T) {
	wantInEveryRole(t, "kubernetes", nil, "failureThreshold: 6\n")
	wantInEveryRole(t, "kubernetes", []string{"--lost-after=200s"}, "failureThreshold: 41\n")
}

func TestSupervisordGivesTheNodesTheirUsersHome(t *testing.T) {
	root := testkit.Must(user.LookupId("0"))
	for _, name := range []string{root.Username, "0"} {
		wantInEveryRole(t, "supervisord", []string{"--user", name}, `environment=USER="root",LOGNAME="root",HOME="`+root.HomeDir+`"`)
	}
	wantInEveryRole(t, "supervisord", []string{"--user=known-elsewhere"},
		`USER="known-elsewhere"`, `'HOME=~known-elsewhere exec "$0" "$@"'`)
}

func TestDeployRefusesABadTemporaryFolderOrUser(t *testing.T) {
	for want, command := range map[string][]string{
		"--tmp-size: must be a size":    {"kubernetes", "--tmp-size=0G"},
		"--tmp-class: must be the name": {"tfjob", "--tmp-class=a\nb: c"},
		"would do nothing":              {"kubernetes", "--volume=scratch:/tmp", "--tmp-size=1G"},
		"give the name":                 {"supervisord", "--user=54321"},
	} {
		if text, code := printed(command[0], slices.Clone(command[1:])...); code != exitUsage || !strings.Contains(text, want) {
			t.Errorf("%v exited %d with %q, want 2 and %q", command, code, text, want)
		}
	}
}
