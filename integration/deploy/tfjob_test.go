//go:build linux && deploy

package deploy

import (
	"encoding/json"
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

// operatorVariable names the folder of the training operator's Go module.
const operatorVariable = "MUSTER_TRAINING_OPERATOR"

// retryable evaluates the operator's own rule for the restart policy ExitCode, from its source.
func retryable(t *testing.T, code int) bool {
	t.Helper()
	source := testkit.ReadText(filepath.Join(os.Getenv(operatorVariable), "pkg/util/train/train_util.go"))
	rule := regexp.MustCompile(`func IsRetryableExitCode\(exitCode int32\) bool \{\s*return (.*)\s*\}`).FindStringSubmatch(source)
	if rule == nil {
		t.Fatal("the operator's rule for exit codes has moved")
	}
	verdict, err := types.Eval(token.NewFileSet(), nil, token.NoPos, strings.ReplaceAll(rule[1], "exitCode", strconv.Itoa(code)))
	testkit.NoError(t, err)
	return constant.BoolVal(verdict.Value)
}

type tfJob struct {
	Spec struct {
		TFReplicaSpecs map[string]struct {
			Replicas      int
			RestartPolicy string
			Template      json.RawMessage
		}
	}
}

// task is one replica of a TFJob. The test makes its pod and its Service, as the operator would.
type task struct {
	kind     string
	index    int
	template json.RawMessage
}

func (k task) name() string { return fmt.Sprintf("good-%s-%d", k.kind, k.index) }

func (c *cluster) createPod(k task, addresses map[string][]string) {
	var template struct{ Metadata, Spec object }
	testkit.NoError(c.T, json.Unmarshal(k.template, &template))
	config, err := json.Marshal(object{"cluster": addresses, "task": object{"type": k.kind, "index": k.index}, "environment": "cloud"})
	testkit.NoError(c.T, err)
	container := template.Spec["containers"].([]any)[0].(object)
	if container["name"] != "tensorflow" {
		c.Fatalf("the operator gives TF_CONFIG to the container tensorflow, and this is %v", container["name"])
	}
	container["env"] = append(container["env"].([]any), object{"name": "TF_CONFIG", "value": string(config)})
	template.Metadata["name"], template.Metadata["labels"].(object)["task"], template.Spec["restartPolicy"] = k.name(), k.name(), "Never"
	c.send(http.MethodPost, core+"pods", object{"metadata": template.Metadata, "spec": template.Spec})
}

// portOf gives the port that the operator puts in TF_CONFIG.
func (c *cluster) portOf(template json.RawMessage) int {
	var p pod
	testkit.NoError(c.T, json.Unmarshal(template, &p))
	for _, port := range p.Spec.Containers[0].Ports {
		if port.Name == "tfjob-port" {
			return port.ContainerPort
		}
	}
	c.Fatal("the container has no tfjob-port")
	return 0
}

func TestTFJob(t *testing.T) {
	if os.Getenv(operatorVariable) == "" {
		testkit.SkipOrFail(t, operatorVariable+" must name the training operator's module: make test-deploy fetches it")
	}
	isolated(t, kubernetesPrograms, func(s *site) {
		for code, want := range map[int]bool{1: false, 2: false, 130: true, 134: true, 137: true, 138: true, 143: true} {
			if retryable(t, code) != want {
				t.Errorf("whether the operator restarts on %d: want %t", code, want)
			}
		}
		c := s.startKubernetes()
		s.run("kubectl", "create", "-f", filepath.Join(os.Getenv(operatorVariable), "manifests/base/crds/kubeflow.org_tfjobs.yaml"))
		const tfJobs = "/apis/kubeflow.org/v1/namespaces/default/tfjobs/"
		s.await("the operator's schema", func() bool { _, err := s.try("", "kubectl", "get", "tfjobs"); return err == nil })
		good := s.newTraining("good")
		apply := func() { c.deploy(good, "tfjob", "--cpus=2", "--memory=1G") }
		apply()

		// Nothing answers at the evaluator's address.
		addresses, tasks := map[string][]string{"evaluator": {"good-evaluator-0.default.svc:2222"}}, map[string]task{}
		for kind, spec := range get[tfJob](c, tfJobs+"good").Spec.TFReplicaSpecs {
			if spec.RestartPolicy != "ExitCode" {
				t.Fatalf("the %s has the restart policy %q", kind, spec.RestartPolicy)
			}
			for i := range spec.Replicas {
				k := task{strings.ToLower(kind), i, spec.Template}
				tasks[k.name()] = k
				addresses[k.kind] = append(addresses[k.kind], fmt.Sprintf("%s.default.svc:%d", k.name(), c.portOf(k.template)))
				spec := object{"clusterIP": "None", "selector": object{"task": k.name()}}
				c.send(http.MethodPost, core+"services", object{"metadata": object{"name": k.name()}, "spec": spec})
			}
		}
		for _, k := range tasks {
			c.createPod(k, addresses)
		}
		replaced := map[*container]bool{}
		s.step = func() {
			c.syncPods()
			for _, k := range c.pods {
				if code, _ := k.exitCode(); k.reported && !replaced[k] && retryable(t, code) {
					replaced[k] = true
					c.send(http.MethodDelete, k.path()+"?gracePeriodSeconds=0", nil)
					c.createPod(tasks[k.Metadata.Name], addresses)
				}
			}
		}

		good.signal(good.awaitTraining(0), "ps", syscall.SIGKILL)
		good.preempt(1, func(job.Status) {
			apply()
			c.evict("good")
		})
		good.wantExactCount(2)
		s.awaitNoNodes()
		s.await("the chief's exit", func() bool { return len(c.exits("good", "coordinator")) == 3 })
		c.wantExits("good", "coordinator", 138, 143, 0)
	})
}
