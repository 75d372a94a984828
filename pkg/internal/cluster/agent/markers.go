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
	openShiftFile      = "/etc/machine-config-daemon/currentconfig"
	markerPollInterval = 2 * time.Second
)

// markers are the files on the host that the daemon's target depends on.
type markers struct {
	// force is empty if there is no force file, and else differs for each one.
	force     string
	openShift bool
}

// markers reads the marker files, and records a change for the next poll. Otherwise the
// poll would miss a file that the daemon has seen, and that is gone again by then.
func (a *Agent) markers() markers {
	a.mu.Lock()
	defer a.mu.Unlock()
	m := markers{openShift: a.engine.Host().Exists(openShiftFile)}
	if path, err := a.engine.Host().Path(ForceFile); err == nil {
		if info, err := os.Lstat(path); err == nil {
			m.force = info.ModTime().UTC().Format(time.RFC3339Nano)
		}
	}
	a.lastMarkers, a.markersChanged = m, a.markersChanged || m != a.lastMarkers
	return m
}

// pollMarkers reports whether the markers have changed since it was last called.
func (a *Agent) pollMarkers() bool {
	a.markers()
	a.mu.Lock()
	defer a.mu.Unlock()
	changed := a.markersChanged
	a.markersChanged = false
	return changed
}

// refusal says why the agent must leave the host to OpenShift, if it must.
func (m markers) refusal(n *corev1.Node) string {
	const theirs = "OpenShift's machine-config-daemon manages this node: "
	switch {
	case cluster.OpenShiftManages(n):
		return theirs + "it has the annotation " + cluster.DesiredDrain
	case m.openShift:
		return theirs + "it has the file " + openShiftFile
	}
	return ""
}
