package cluster

import (
	"os"
	"sync"

	"github.com/mcagent/mcagent/test/rig"
)

// spawn starts a program in the cluster's network, and gives a function that kills it and waits
// until it is gone. The test's end calls that too, and shows the end of the output after a failure.
func (c *Cluster) spawn(name string, args ...string) (kill func()) {
	t := c.t
	t.Helper()
	log, err := os.CreateTemp(c.dir, "*.log")
	rig.Must(t, err)
	defer log.Close()
	cmd := c.Command(c.tool(name), args...)
	cmd.Stdout, cmd.Stderr = log, log
	rig.Must(t, cmd.Start())
	kill = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	t.Cleanup(func() {
		kill()
		if out, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("output of %s:\n%s", name, out[max(0, len(out)-1<<10):])
		}
	})
	return kill
}
