//go:build e2e

package cluster

import (
	"strings"

	"github.com/mcagent/mcagent/test/rig"
)

const secretConfig = `apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata: {name: 60-token, labels: {` + prefix + `role: worker}}
spec:
  butane: |
    variant: mcagent
    version: 1.0.0
    storage:
      files:
        - {path: /etc/token, notify: none, contents: {secret: {kubernetes: {name: token, key: text}}}}`

func (s *site) secret() {
	const text = "the-token-of-the-workers"
	s.kubectl("create", "secret", "generic", "token", "--namespace=mcagent-secrets", "--from-literal=text="+text)
	s.Apply(s.t, secretConfig)
	s.Prints(s.t, []string{"60-token"}, "kubectl", "get", "mcp/worker", "--output=jsonpath={.status.configuration.source[*].name}")
	s.converges()
	for _, m := range s.nodes {
		rig.Equal(s.t, "the file of "+m.Name, m.ReadFile("/etc/token"), text)
		rig.Equal(s.t, "its mode and owner", strings.TrimSpace(m.Run("stat", "--format=%a %U", "/etc/token")), "600 root")
	}

	kinds := strings.Join(strings.Fields(s.kubectl("api-resources", "--verbs=list", "--output=name")), ",")
	objects := s.kubectl("get", kinds, "--all-namespaces", "--field-selector=metadata.name!=token", "--output=json")
	logs := s.kubectl("logs", "--namespace=mcagent", "--selector=app.kubernetes.io/name in (mcagent-agent, mcagent-controller)", "--tail=-1")
	rig.Contains(s.t, objects, "rendered-worker-", "mcagent.io/secretKeys")
	rig.Contains(s.t, logs, "The host has its target", "Rendered")
	rig.Equal(s.t, "the trace in all other objects, and in the logs", rig.Trace([]byte(objects+logs), text), "")
}
