package daemon

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/internal/daemon/settings"
	"github.com/mcagent/mcagent/pkg/internal/daemon/watch"
	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/internal/notify"
	"github.com/mcagent/mcagent/pkg/internal/source"
	"github.com/mcagent/mcagent/pkg/internal/store"
)

// Options are what the command line adds to a host's settings.
type Options struct {
	// Listen overrides the settings' address, unless it is empty.
	Listen      string
	ObserveOnly bool
	// MaxFileSize is zero for the default.
	MaxFileSize int64
	// Reload makes the daemon read its settings again.
	Reload <-chan os.Signal
}

// loop is a running daemon. Its plain fields belong to the goroutine that calls pass.
type loop struct {
	engine   *executor.Engine
	mode     Mode
	options  Options
	settings *atomic.Pointer[settings.Settings]
	node     *node
	now      func() time.Time
	chance   func() float64

	memory
	// status is the executor's, as last read.
	status *executor.Status
	// want is the source's answer that the present pass works on.
	want Desired
	// verified says that this process has seen the executor accept the target.
	verified bool
	released bool
	// forced is set while the executor has a target that forces.
	forced bool
	// rest is when an update that waits is taken up again, unless something happens first.
	rest time.Time
	// warnings holds what is wrong with the daemon itself, by topic.
	warnings map[string]string
	drift    driftState
	// heavy says that this pass has used memory worth giving back.
	heavy bool

	// changed has an element when the source has news.
	changed notify.Signal
	// drainNews is told of the source's news during a drain.
	drainNews notify.Signal
	reporter  *reporter
	metrics   *metrics
	pulse     pulse
}

func newLoop(e *executor.Engine, mode Mode, o Options, s *atomic.Pointer[settings.Settings]) *loop {
	l := &loop{
		engine: e, mode: mode, options: o, settings: s, now: time.Now, chance: rand.Float64,
		warnings: map[string]string{}, changed: notify.New(), drainNews: notify.New(),
		reporter: newReporter(mode.Report), metrics: newMetrics(),
	}
	l.node = &node{
		engine: e, inner: mode.Node, draining: l.draining,
		now:    func() time.Time { return l.now() },
		lifted: func() bool { return l.WindowLifted || l.want.IgnoreWindow },
	}
	e.Health, e.Events = mode.Health, l.event
	if err := e.Store().ReadNote(notesFile, &l.memory); err != nil {
		klog.ErrorS(err, "Starting with no memory of earlier attempts")
		l.memory = memory{}
	}
	if l.Source != mode.Source.Name() {
		l.memory = memory{Notes: Notes{Source: mode.Source.Name()}, Request: l.Request}
	}
	l.Running = true
	return l
}

// Run keeps the engine's host on the targets of a mode, until ctx ends or the
// source fails. A mode with no Source follows ConfigDir.
func Run(ctx context.Context, e *executor.Engine, mode Mode, o Options) error {
	s := new(atomic.Pointer[settings.Settings])
	first, err := settings.Load(e.Host())
	if err != nil {
		return err
	}
	s.Store(first)
	release, err := claim(e.Host())
	if err != nil {
		return err
	}
	defer release()
	if mode.Source == nil {
		dir, err := newDirectory(e, s)
		if err != nil {
			return err
		}
		defer func() { _ = dir.watcher.Close() }()
		mode.Source = dir
	}
	return newLoop(e, mode, o, s).run(ctx)
}

func (l *loop) run(outer context.Context) error {
	root := l.engine.Host().Dir()
	own, err := watch.New(root, driftSettle, driftLimit)
	if err != nil {
		return err
	}
	defer func() { _ = own.Close() }()
	if l.drift.watcher, err = watch.New(root, driftSettle, driftLimit); err != nil {
		return err
	}
	defer func() { _ = l.drift.watcher.Close() }()

	// The source and the reporter outlast the loop, which needs them to reach a safe point.
	ctx, fail := context.WithCancelCause(outer)
	defer fail(nil)
	background, stop := context.WithCancel(context.WithoutCancel(outer))
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer stop()
	helpers.Go(func() {
		if err := l.mode.Source.Run(background, l.sourceChanged); err != nil {
			fail(err)
		}
	})
	helpers.Go(func() { l.reporter.run(background) })
	helpers.Go(func() { l.pulse.feedWatchdog(background) })
	defer l.metrics.close()
	l.configure(own)

	klog.InfoS("Started", "source", l.Source, "root", root)
	// This comes first, since an update that has rebooted waits for the boot to finish.
	notifySystemd("READY=1")
	for ctx.Err() == nil {
		l.pulse.beat()
		select {
		case <-l.options.Reload:
			l.reload(own)
		default:
		}
		wake := l.pass(ctx)
		l.tidy()
		l.pulse.excuse()
		l.sleep(ctx, wake, own)
	}
	notifySystemd("STOPPING=1")
	l.reporter.flush()
	klog.InfoS("Stopped")
	if outer.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

// configure acts on the settings that are not read anew in each pass.
func (l *loop) configure(own *watch.Watcher) {
	s := l.settings.Load()
	listen := s.Metrics.Listen
	if l.options.Listen != "" {
		listen = l.options.Listen
	}
	l.warn("metrics", l.metrics.serve(listen, l.pulse.alive))
	paths := watch.Paths{
		Nodes:  []string{path.Join(store.Dir, store.StateFile), path.Join(store.Dir, requestFile)},
		Inputs: policyPaths(s),
	}
	l.warn("state", own.Set(paths))
}

func policyPaths(s *settings.Settings) []string {
	if path.IsAbs(s.Policy) {
		return []string{source.PolicyDir, s.Policy}
	}
	return []string{source.PolicyDir}
}

// wallStep bounds a sleep, since timers do not follow a clock that is set or a host that is suspended.
const wallStep = time.Minute

// sleep returns at wake, or when there is something new to look at.
func (l *loop) sleep(ctx context.Context, wake time.Time, own *watch.Watcher) {
	start := l.now().Round(0)
	for now := start; now.Before(wake) && !now.Before(start); now = l.now().Round(0) {
		select {
		case <-time.After(min(wake.Sub(now), wallStep)):
			continue
		case <-ctx.Done():
		case <-own.Changed():
		case <-l.changed:
			l.rest = time.Time{}
		case <-l.drift.watcher.Changed():
			l.drift.stale()
		case <-l.options.Reload:
			l.reload(own)
		}
		return
	}
}

func (l *loop) reload(own *watch.Watcher) {
	defer l.configure(own)
	s, err := settings.Load(l.engine.Host())
	if l.warn("settings", err); err != nil {
		return
	}
	klog.InfoS("Read the settings again")
	l.settings.Store(s)
	l.rest = time.Time{}
	l.drift.stale()
}

func (l *loop) sourceChanged() {
	l.changed.Notify()
	l.drainNews.Notify()
}

// draining gives a context that ends when the source wants something else.
func (l *loop) draining(ctx context.Context) (context.Context, func()) {
	l.reporter.flush()
	l.pulse.excuse() // a drain has a timeout of its own
	ctx, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	// A rollback is drained whatever the source says.
	if u := l.status.Update; u == nil || !u.Reverting {
		want := l.want
		watcher.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case <-l.drainNews:
					if now, err := l.mode.Source.Desired(ctx); err == nil && !now.agrees(want) {
						cancel(executor.ErrSuperseded)
					}
				}
			}
		})
	}
	return ctx, func() {
		cancel(nil)
		watcher.Wait()
		l.pulse.beat()
	}
}

// warn sets or clears the warning on a topic.
func (l *loop) warn(topic string, err error) {
	switch {
	case err == nil || errors.Is(err, context.Canceled):
		delete(l.warnings, topic)
	case l.warnings[topic] != err.Error():
		klog.ErrorS(err, "Going on despite an error", "topic", topic)
		l.warnings[topic] = err.Error()
	}
}

// tidy gives back what a plan or a check has used, as the daemon may now idle for weeks.
func (l *loop) tidy() {
	if l.heavy {
		l.heavy = false
		l.engine.Close()
		// The first collection only moves pooled buffers aside.
		runtime.GC()
		debug.FreeOSMemory()
	}
}
