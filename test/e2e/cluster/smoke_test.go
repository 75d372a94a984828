//go:build e2e

package cluster

import (
	"testing"
	"time"

	"github.com/mcagent/mcagent/test/rig/cluster"
)

func TestSmoke(t *testing.T) {
	s := time.Now()
	c := cluster.Start(t)
	t.Log("api", time.Since(s))
	c.Install()
	t.Log("install", time.Since(s))
	img := cluster.BuildImages(t)
	t.Log("images", time.Since(s))
	c.StartNodes(2, img)
	t.Log("nodes", time.Since(s))
	time.Sleep(10 * time.Second)
	t.Log(c.Kubectl(t, "get", "pods", "-A", "-o", "wide"))
	t.Log(c.Kubectl(t, "logs", "-n", "mcagent", "ds/mcagent-agent"))
}
