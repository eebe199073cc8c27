//go:build linux && deploy

package deploy

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/internal/testing/testkit"
)

const nodeName, claimName = "only-node", "shared"

// pod has the fields that the stand-in for the kubelet heeds.
type pod struct {
	Metadata struct {
		Name, UID, DeletionTimestamp string
		Labels                       map[string]string
	}
	Spec struct {
		NodeName        string
		SecurityContext struct{ RunAsUser, RunAsGroup int }
		Containers      []containerSpec
		Volumes         []volume
	}
}

type containerSpec struct {
	Name, Image   string
	Command, Args []string
	Env           []struct {
		Name, Value string
		ValueFrom   struct {
			SecretKeyRef *struct{ Name, Key string }
			FieldRef     *struct{ FieldPath string }
		}
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	ReadinessProbe, LivenessProbe probe
	VolumeMounts                  []struct{ Name, MountPath string }
}

type probe struct{ HTTPGet struct{ Path, Port string } }

type volume struct {
	Name                  string
	ConfigMap             *struct{ Name string }
	PersistentVolumeClaim *struct{ ClaimName string }
}

// container is a pod's process. It has an address of its own, and as its root a folder like the image, which it cannot write to.
type container struct {
	pod
	process
	ip                       string
	ready, stopped, reported bool
}

func (k *container) path() string { return core + "pods/" + k.Metadata.Name }

// syncPods is one round of a kubelet's work, and of the cluster's DNS.
func (c *cluster) syncPods() {
	for _, p := range list[pod](c, core+"pods") {
		i := slices.IndexFunc(c.pods, func(k *container) bool { return k.Metadata.UID == p.Metadata.UID })
		if i >= 0 {
			c.syncPod(c.pods[i], p.Metadata.DeletionTimestamp != "")
			continue
		}
		binding := object{"metadata": object{"name": p.Metadata.Name}, "target": object{"name": nodeName}}
		if c.call(http.MethodPost, core+"pods/"+p.Metadata.Name+"/binding", binding, nil) == nil {
			c.pods = append(c.pods, c.startPod(p))
		}
	}
	c.publishNames()
}

func (c *cluster) syncPod(k *container, deleted bool) {
	switch code, ended := k.exitCode(); {
	case ended && !k.reported:
		k.reported = true
		phase := map[bool]string{true: "Succeeded", false: "Failed"}[code == 0]
		c.reportStatus(k, phase, false, object{"terminated": object{"exitCode": code, "finishedAt": time.Now().UTC().Format(time.RFC3339)}})
	case ended && deleted:
		// It may be gone already.
		_ = c.call(http.MethodDelete, k.path()+"?gracePeriodSeconds=0", nil, nil)
	case ended:
	case deleted && !k.stopped:
		k.stopped = true
		_ = k.Process.Signal(syscall.SIGTERM)
	case !k.ready && k.passes(k.Spec.Containers[0].ReadinessProbe) && k.passes(k.Spec.Containers[0].LivenessProbe):
		k.ready = true
		c.reportStatus(k, "Running", true, object{"running": object{}})
	}
}

func (c *cluster) reportStatus(k *container, phase string, ready bool, state object) {
	spec := k.Spec.Containers[0]
	c.send(http.MethodPatch, k.path()+"/status", object{"status": object{
		"phase": phase, "podIP": k.ip, "podIPs": []object{{"ip": k.ip}},
		"conditions":        []object{{"type": "Ready", "status": map[bool]string{true: "True", false: "False"}[ready]}},
		"containerStatuses": []object{{"name": spec.Name, "image": spec.Image, "ready": ready, "state": state}},
	}})
}

func (k *container) passes(p probe) bool {
	for _, port := range k.Spec.Containers[0].Ports {
		if port.Name == p.HTTPGet.Port {
			client := http.Client{Timeout: time.Second}
			response, err := client.Get(fmt.Sprintf("http://%s:%d%s", k.ip, port.ContainerPort, p.HTTPGet.Path))
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		}
	}
	return false
}

func (c *cluster) startPod(p pod) *container {
	spec, root := p.Spec.Containers[0], filepath.Join("roots", p.Metadata.UID)
	c.bind(c.binary, c.write(root+"/usr/local/bin/muster", ""))
	c.bind(c.path("hosts"), c.write(root+"/etc/hosts", ""))
	c.bind(c.path("resolv.conf"), c.write(root+"/etc/resolv.conf", ""))
	testkit.NoError(c.T, os.Mkdir(c.path(root, "proc"), 0o755))
	c.bind("/proc", c.path(root, "proc"))
	for _, mount := range spec.VolumeMounts {
		i := slices.IndexFunc(p.Spec.Volumes, func(v volume) bool { return v.Name == mount.Name })
		c.mount(p.Spec.Volumes[i], filepath.Join(root, mount.MountPath))
	}
	variables := c.variables(spec)
	env := []string{"PATH=/usr/local/bin"}
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	ip, command := c.addHost()
	user := p.Spec.SecurityContext
	command = append(command, "/usr/sbin/chroot", fmt.Sprintf("--userspec=%d:%d", user.RunAsUser, user.RunAsGroup), c.path(root))
	for _, word := range slices.Concat(spec.Command, spec.Args) {
		command = append(command, expand(word, variables))
	}
	k := &container{pod: p, ip: ip, process: c.start(fmt.Sprintf("%02d-%s", len(c.pods), p.Metadata.Name), env, command...)}
	c.reportStatus(k, "Running", false, object{"running": object{}})
	return k
}

func (c *cluster) mount(v volume, at string) {
	testkit.NoError(c.T, os.MkdirAll(c.path(at), 0o755))
	switch {
	case v.ConfigMap != nil:
		for name, text := range get[struct{ Data map[string]string }](c, core+"configmaps/"+v.ConfigMap.Name).Data {
			c.write(filepath.Join(at, name), text)
		}
	case v.PersistentVolumeClaim != nil:
		c.bind(c.path(v.PersistentVolumeClaim.ClaimName), c.path(at))
	default:
		testkit.NoError(c.T, os.Chmod(c.path(at), 0o777))
	}
}

func (c *cluster) variables(spec containerSpec) map[string]string {
	variables := map[string]string{}
	for _, v := range spec.Env {
		variables[v.Name] = v.Value
		if secret := v.ValueFrom.SecretKeyRef; secret != nil {
			variables[v.Name] = string(get[struct{ Data map[string][]byte }](c, core+"secrets/"+secret.Name).Data[secret.Key])
		} else if field := v.ValueFrom.FieldRef; field != nil && field.FieldPath == "spec.nodeName" {
			variables[v.Name] = nodeName
		}
	}
	return variables
}

var reference = regexp.MustCompile(`\$\$|\$\(\w+\)`)

// expand follows the API's description of a container's args.
func expand(word string, variables map[string]string) string {
	return reference.ReplaceAllStringFunc(word, func(found string) string {
		if found == "$$" {
			return "$"
		}
		if value, ok := variables[strings.Trim(found, "$()")]; ok {
			return value
		}
		return found
	})
}

// publishNames gives each headless Service the addresses that the controller manager has found ready.
func (c *cluster) publishNames() {
	type slice struct {
		Metadata  struct{ Labels map[string]string }
		Endpoints []struct {
			Addresses  []string
			Conditions struct{ Ready bool }
		}
	}
	lines := map[string]bool{"127.0.0.1 localhost\n": true}
	for _, s := range list[slice](c, "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices") {
		for _, e := range s.Endpoints {
			if e.Conditions.Ready {
				lines[fmt.Sprintf("%s %s %[2]s.default.svc\n", e.Addresses[0], s.Metadata.Labels["kubernetes.io/service-name"])] = true
			}
		}
	}
	if text := strings.Join(slices.Sorted(maps.Keys(lines)), ""); text != testkit.ReadText(c.path("hosts")) {
		c.write("hosts", text)
	}
}

// exits gives the codes of the pods of a job's role that have ended, in the order of their starts.
func (c *cluster) exits(name, role string) (codes []int) {
	for _, k := range c.podsOf(name, role) {
		if code, ended := k.exitCode(); ended {
			codes = append(codes, code)
		}
	}
	return codes
}

func (c *cluster) podsOf(name, role string) []*container {
	return slices.DeleteFunc(slices.Clone(c.pods), func(k *container) bool {
		return k.Metadata.Labels["app.kubernetes.io/instance"] != name || k.Metadata.Labels["app.kubernetes.io/component"] != role
	})
}

func (c *cluster) wantExits(name, role string, want ...int) {
	c.Helper()
	if got := c.exits(name, role); !slices.Equal(got, want) || len(c.podsOf(name, role)) != len(want) {
		c.Fatalf("of %d %s pods, those that have ended gave %v, want %v", len(c.podsOf(name, role)), role, got, want)
	}
}
