package agent

import (
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
)

const (
	// ForceFile asks for all to be rewritten, and for a reboot. It is deleted on use.
	ForceFile = "/run/machine-config-daemon-force"
	// openShiftFile is where OpenShift's daemon keeps the config that it applied.
	openShiftFile = "/etc/machine-config-daemon/currentconfig"
	marksPoll     = 2 * time.Second
)

// marks are the files on the host that the daemon's target depends on.
type marks struct {
	// force is empty if there is no force file, and else differs for each one.
	force     string
	openShift bool
}

// marks reads them, and notes a change for the poll. That would else miss a mark
// which the daemon has seen, and which is gone by the next tick.
func (a *Agent) marks() marks {
	a.mu.Lock()
	defer a.mu.Unlock()
	m := marks{openShift: a.engine.Host().Exists(openShiftFile)}
	if path, err := a.engine.Host().Path(ForceFile); err == nil {
		if info, err := os.Lstat(path); err == nil {
			m.force = info.ModTime().UTC().Format(time.RFC3339Nano)
		}
	}
	a.noted, a.marksMoved = m, a.marksMoved || m != a.noted
	return m
}

// pollMarks reports whether the marks have changed since it was last called.
func (a *Agent) pollMarks() bool {
	a.marks()
	a.mu.Lock()
	defer a.mu.Unlock()
	moved := a.marksMoved
	a.marksMoved = false
	return moved
}

// refusal says why the agent must leave the host to OpenShift, if it must.
func (m marks) refusal(n *corev1.Node) string {
	const theirs = "OpenShift's machine-config-daemon manages this node: "
	switch {
	case cluster.OpenShiftManages(n):
		return theirs + "it has the annotation " + cluster.DesiredDrain
	case m.openShift:
		return theirs + "it has the file " + openShiftFile
	}
	return ""
}
