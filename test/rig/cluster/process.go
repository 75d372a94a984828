package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

// Process is a program that runs in the background, in the cluster's network.
type Process struct {
	cmd  *exec.Cmd
	once sync.Once
}

// Spawn starts a program that is killed when t ends. If t fails, the end of its output is shown.
func (c *Cluster) Spawn(t testing.TB, name string, args ...string) *Process {
	t.Helper()
	log, err := os.CreateTemp(c.dir, "*.log")
	rig.Must(t, err)
	defer log.Close()
	p := &Process{cmd: c.Command(name, args...)}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	rig.Must(t, p.cmd.Start())
	t.Cleanup(func() {
		p.Kill()
		if out, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("output of %s:\n%s", filepath.Base(name), out[max(0, len(out)-1<<10):])
		}
	})
	return p
}

// Kill kills the process, and waits until it is gone.
func (p *Process) Kill() {
	p.once.Do(func() {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
	})
}
