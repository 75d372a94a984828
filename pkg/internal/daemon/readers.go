package daemon

import (
	"context"
	"time"

	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/internal/daemon/opens"
	"github.com/mcagent/mcagent/pkg/internal/daemon/process"
	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/internal/host/system"
)

const (
	// bootWatchUnit runs WatchOnly from early in a boot until the daemon starts.
	bootWatchUnit = "mcagent-watch.service"
	// handoverTimeout is a little more than that unit may take to stop.
	handoverTimeout = 6 * time.Second
)

// openWatcher notes which services open managed files. It does nothing in an offline
// tree, or where the kernel refuses it, which only leaves plans with less evidence.
type openWatcher struct {
	engine *executor.Engine
	// watcher is nil if there is none.
	watcher *opens.Watcher
	// logged is the last error that was logged.
	logged string
}

// WatchOnly notes which services open managed files until ctx ends, and does nothing else.
func WatchOnly(ctx context.Context, e *executor.Engine) {
	var w openWatcher
	// The record must have one writer.
	if !process.Running(e.Host()) {
		w.start(e, func() {})
	}
	defer w.stop()
	if process.NotifySystemd("READY=1"); w.watcher != nil {
		<-ctx.Done()
	}
}

// start calls handover once the kernel queues events for this watcher, and before that
// reads the record. So an earlier watcher can end there, and no open is missed.
func (w *openWatcher) start(e *executor.Engine, handover func()) {
	if !e.Host().Live() {
		return
	}
	watcher, err := opens.New(e.Host().Dir(), e.Store())
	if err != nil {
		klog.InfoS("Not watching which services open managed files", "reason", err)
		return
	}
	w.engine, w.watcher = e, watcher
	w.refresh()
	handover()
	watcher.Start()
}

// stopBootWatch ends bootWatchUnit, which stores what it has seen.
func stopBootWatch(ctx context.Context, e *executor.Engine) {
	if _, running := opens.StartOf(e.Host().Dir(), bootWatchUnit); !running {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	if err := e.System.RunJob(ctx, system.Stop, bootWatchUnit); err != nil {
		klog.ErrorS(err, "What was seen during the boot may be lost", "unit", bootWatchUnit)
	}
}

// refresh marks the directories that now hold managed paths. It is called before an
// update starts its services, and with each check for drift, which also follows the
// replacement of a directory.
func (w *openWatcher) refresh() {
	if w.watcher == nil {
		return
	}
	paths, err := w.engine.Planner().ManagedPaths()
	if err == nil {
		err = w.watcher.Set(paths)
	}
	if err != nil && err.Error() != w.logged {
		w.logged = err.Error()
		klog.InfoS("Not watching who opens some of the managed files", "reason", err)
	}
}

// flush lets the next plan use all that was seen.
func (w *openWatcher) flush() {
	if w.watcher != nil {
		w.watcher.Flush()
	}
}

func (w *openWatcher) stop() {
	if w.watcher != nil {
		w.watcher.Close()
	}
}
