//go:build e2e

package controller_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"filippo.io/age"
	"filippo.io/age/armor"
	corev1 "k8s.io/api/core/v1"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/secret"
	"github.com/mcagent/mcagent/test/rig"
)

const withSecret = `apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata: {name: token, labels: {for: all}}
spec:
  butane: |
    variant: mcagent
    version: 1.0.0
    storage: {files: [{path: /etc/motd, contents: {secret: {age: %q}}}]}`

func TestOnlyANodeWithTheKeyHasASecret(t *testing.T) {
	const text = "the token of the pool\n"
	identity, _ := age.GenerateX25519Identity()
	var armored bytes.Buffer
	outer := armor.NewWriter(&armored)
	w, err := age.Encrypt(outer, identity.Recipient())
	rig.Must(t, err)
	_, err = io.WriteString(w, text)
	rig.Must(t, errors.Join(err, w.Close(), outer.Close()))

	p, e := newPool(t, ""), newEngine(t)
	p.runDaemon("a", p.register("a", func(*corev1.Node) {}), e, false)
	p.Apply(t, fmt.Sprintf(withSecret, armored.String()))
	p.shows("mcp/worker", condition(cluster.PoolDegraded), "node a", "/etc/motd", secret.AgeKeyFile)

	key := filepath.Join(e.Host().Dir(), secret.AgeKeyFile)
	rig.Must(t, errors.Join(os.MkdirAll(filepath.Dir(key), 0o755), os.WriteFile(key, []byte(identity.String()), 0o600)))
	rig.Eventually(t, "the node to have the secret", func() error {
		if got, _ := e.Host().ReadFile("/etc/motd"); string(got) != text {
			return fmt.Errorf("it has %q", got)
		}
		return nil
	})
	rig.Equal(t, "the trace in the cluster", rig.Trace([]byte(p.Kubectl(t, "get", "machineconfigs,mcp,nodes,events", "-A", "-o", "json")), text), "")
}
