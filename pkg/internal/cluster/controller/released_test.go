//go:build e2e

package controller_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/sample"
)

func TestTheReleasedAgentRefusesEachNewKey(t *testing.T) {
	released, p, tree := rig.Released(t), newPool(t, ""), t.TempDir()
	p.register("a")
	agent := exec.CommandContext(t.Context(), "ip", "netns", "exec", p.Network.Name,
		released, "daemon", "--root", tree, "--node-name", "a", "--kubeconfig", p.Kubeconfig, "--listen", "off")
	rig.Must(t, agent.Start())
	t.Cleanup(func() { _ = agent.Wait() })
	p.Apply(t, motd)
	p.reach(1, "1")

	generation := 1
	// Only a cluster renders a Kubernetes Secret.
	configs := maps.Clone(sample.NewKeys)
	configs["a Secret"] = "{variant: mcagent, version: 1.0.0, storage: {files: [{path: /etc/a, contents: {secret: {kubernetes: {name: a, key: b}}}}]}}"
	p.Kubectl(t, "create", "secret", "generic", "--namespace=mcagent-secrets", "a", "--from-literal=b=text")
	for key, config := range configs {
		generation++
		p.Kubectl(t, "patch", "mc/motd", "--type=merge", fmt.Sprintf(`--patch={"spec":{"config":null,"butane":%q}}`, config))
		rig.Eventually(t, "the refusal of "+key, func() error {
			if a := p.node("a").Annotations; a[cluster.ObservedGeneration] != strconv.Itoa(generation) || a[cluster.State] != cluster.Degraded {
				return fmt.Errorf("%v", a)
			}
			return nil
		})
		rig.Contains(t, p.node("a").Annotations[cluster.Reason], `"3.6.0-mcagent.1" is not supported`)
		files, err := filepath.Glob(filepath.Join(tree, "etc", "*"))
		rig.Must(t, err)
		rig.Equal(t, "the files after a config with "+key, fmt.Sprint(files), fmt.Sprint([]string{filepath.Join(tree, "etc", "motd")}))
		text, err := os.ReadFile(files[0])
		rig.Must(t, err)
		rig.Equal(t, "the file after a config with "+key, string(text), "hello")
	}

	reaches := func(state string) {
		rig.Eventually(t, "the state "+state, func() error {
			if a := p.node("a").Annotations; a[cluster.State] != state {
				return fmt.Errorf("%v", a)
			}
			return nil
		})
	}
	p.Kubectl(t, "delete", "mc/motd")
	p.Apply(t, motd)
	reaches(cluster.Done)
	p.Apply(t, `apiVersion: machineconfiguration.openshift.io/v1
kind: KubeletConfig
metadata: {name: pods}
spec:
  machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ""}}
  kubeletConfig: {maxPods: 42}`)
	reaches(cluster.Degraded)
	rig.Contains(t, p.node("a").Annotations[cluster.Reason], `"3.6.0-mcagent.1" is not supported`)

	// With the released manifests, a controller may read none of the new kinds, and must not wait for them.
	p.Kubectl(t, "delete", "crd/imagetagmirrorsets.config.openshift.io")
	p.Kubectl(t, "patch", "clusterrole/mcagent-controller", "--type=json", `--patch=[{"op": "replace", "path": "/rules", "value": [{"apiGroups": ["*"],
		"resources": ["nodes", "machineconfigs", "machineconfigpools", "policies", "machineconfigurations", "imagetagmirrorsets"], "verbs": ["*"]}]}]`)
	client := p.client("mcagent-controller", "", &p.controllerRequests)
	rig.Eventually(t, "the narrower role", func() error {
		objects, err := client.Watch(t.Context(), func() {})
		if err == nil && len(objects().Unserved) != len(cluster.NodeSettingKinds) {
			err = fmt.Errorf("only %v cannot be read", objects().Unserved)
		}
		return err
	})
}
