//go:build e2e

package controller_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/test/rig"
)

const templated = `apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata: {name: bind, labels: {for: all}}
spec:
  butane: |
    variant: mcagent
    version: 1.0.0
    storage: {files: [{path: /etc/motd, template: true, contents: {inline: "{{ .name }} {{ .vars.ip }}"}}]}`

func TestANodesValuesReachItInItsTurn(t *testing.T) {
	p, engines := newPool(t, ""), map[string]*executor.Engine{}
	for _, name := range []string{"a", "b"} {
		engines[name] = newEngine(t)
		client := p.register(name, func(n *corev1.Node) { n.Annotations = map[string]string{cluster.VarPrefix + "ip": "old"} })
		p.runDaemon(name, client, engines[name], false)
	}
	has := func(name, want string) {
		t.Helper()
		rig.Eventually(t, name+" to have "+want, func() error {
			if got, _ := engines[name].Host().ReadFile("/etc/motd"); string(got) != want {
				return fmt.Errorf("it has %q", got)
			}
			return nil
		})
	}
	p.Apply(t, templated)
	has("a", "a old")
	has("b", "b old")
	p.reach(2, "1")

	p.Kubectl(t, "patch", "mcp/worker", "--type=merge", `--patch={"spec":{"paused":true}}`)
	p.Kubectl(t, "annotate", "--overwrite", "node/b", cluster.VarPrefix+"ip=new")
	p.shows("mcp/worker", condition(cluster.PoolUpdated), "the pool is paused")
	has("b", "b old")

	p.Kubectl(t, "patch", "mcp/worker", "--type=merge", `--patch={"spec":{"paused":false}}`)
	has("b", "b new")
	rig.Equal(t, "the generation of the other node", cluster.Generation(p.node("a")), 1)

	p.Kubectl(t, "annotate", "node/a", cluster.VarPrefix+"ip-")
	p.shows("mcp/worker", condition(cluster.PoolDegraded), "node a", "no value for .vars.ip")
	has("a", "a old")
	p.Kubectl(t, "annotate", "node/a", cluster.VarPrefix+"ip=back")
	has("a", "a back")
}
