package cli

import (
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/internal/testing/testkit"
)

func printedServing(args ...string) (text string, code int) {
	var out strings.Builder
	root := Muster()
	root.SetOut(&out)
	root.SetErr(&out)
	code = Execute(root, append([]string{"deploy", "serve", "--image=muster:1"}, args...))
	return out.String(), code
}

func TestDeployServePrintsACommandThatServeTakes(t *testing.T) {
	const folder = `/data/a "b" $(HOME)`
	text, code := printedServing(folder, "--volume=shared:/data", "--version=7", "--tls-secret=edge", "--python=/opt/py", "--cpus=2")
	if code != 0 {
		t.Fatal(text)
	}
	var service, deployment manifest
	documents := yaml.NewDecoder(strings.NewReader(text))
	testkit.NoError(t, documents.Decode(&service))
	testkit.NoError(t, documents.Decode(&deployment))
	if service.Kind != "Service" || deployment.Kind != "Deployment" {
		t.Fatalf("printed a %s and a %s", service.Kind, deployment.Kind)
	}
	args := deployment.Spec.Template.Spec.Containers[0].Args
	if args[0] != "serve" || args[1] != strings.ReplaceAll(folder, "$", "$$") || !slices.Contains(args, "--version=7") {
		t.Errorf("the arguments are %q", args)
	}
	testkit.NoError(t, serveCommand().ParseFlags(args[2:]))
	testkit.WantText(t, "the manifests", text, "MUSTER_SERVE_TOKEN", "key: token", "/readyz, port: inference, scheme: HTTPS",
		"secretName: \"edge\"", "MUSTER_PYTHON", "readOnly: true", "runAsNonRoot: true", "cpu: \"2\"")

	text, _ = printedServing("s3://jobs/clicks/", "--env-from=aws", "--tls-secret=edge", "--client-certificates")
	testkit.WantText(t, "the manifests", text, "--name=clicks", "--tls-ca=", "secretRef: {name: \"aws\"}")
	if strings.Contains(text, "TOKEN") {
		t.Errorf("client certificates take the token's place:\n%s", text)
	}
}

func TestDeployServeRefusesWhatNoPodCouldRun(t *testing.T) {
	for want, args := range map[string][]string{
		"no pod would see":  {"/elsewhere", "--volume=shared:/data"},
		"--pods":            {"s3://jobs/a", "--pods=0"},
		"give --tls-secret": {"s3://jobs/a", "--client-certificates"},
		"--model-name":      {"s3://jobs/a", "--model-name=a/b"},
		"--max-rows":        {"s3://jobs/a", "--max-rows=-1"},
		"line break":        {"/data/a\nb", "--volume=shared:/data"},
	} {
		if text, code := printedServing(args...); code != exitUsage || !strings.Contains(text, want) {
			t.Errorf("%q exited %d, and should have said %q:\n%s", args, code, want, text)
		}
	}
}

func TestAJobThatFollowsOutlastsManyCrashesUnderKubernetes(t *testing.T) {
	wantPrinted(t, "kubernetes", []string{"--follow"}, "backoffLimit: 1000\n", "backoffLimitPerIndex: 1000\n")
	wantPrinted(t, "kubernetes", []string{"--follow", "--max-restarts=3"}, "backoffLimit: 3\n")
}
