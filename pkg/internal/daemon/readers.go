package daemon

import (
	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/internal/daemon/opens"
)

// startOpenWatcher begins to note which services open managed files, and gives the
// function that ends it. An offline tree has no services, and so no watcher. Neither
// has a host whose kernel refuses one, which only leaves plans with less evidence.
func (l *loop) startOpenWatcher() (stop func()) {
	h := l.engine.Host()
	if !h.Live() {
		return func() {}
	}
	w, err := opens.Start(h.Dir(), l.engine.Store())
	if err != nil {
		klog.InfoS("Not watching which services open managed files", "reason", err)
		return func() {}
	}
	l.openWatcher = w
	l.refreshOpenWatcher()
	return w.Close
}

// refreshOpenWatcher marks the directories that now hold managed paths. It is called
// before an update starts its services, and with each check for drift, which also
// follows the replacement of a directory.
func (l *loop) refreshOpenWatcher() {
	if l.openWatcher == nil {
		return
	}
	paths, err := l.engine.Planner().ManagedPaths()
	if err == nil {
		err = l.openWatcher.Set(paths)
	}
	if err != nil && err.Error() != l.lastOpenError {
		l.lastOpenError = err.Error()
		klog.InfoS("Not watching who opens some of the managed files", "reason", err)
	}
}

// flushOpens lets the next plan use all that was seen.
func (l *loop) flushOpens() {
	if l.openWatcher != nil {
		l.openWatcher.Flush()
	}
}
