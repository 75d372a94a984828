package daemon

import (
	"context"
	"sync/atomic"
	"time"

	sd "github.com/coreos/go-systemd/v22/daemon"
	"k8s.io/klog/v2"
)

// notifySystemd tells systemd, if it has started this process.
func notifySystemd(state string) {
	if _, err := sd.SdNotify(false, state); err != nil {
		klog.V(1).InfoS("Cannot notify systemd", "err", err)
	}
}

// stallLimit is how long one step of an update may take before the daemon counts
// as stuck. It leaves room for the download of an image.
const stallLimit = 2 * time.Hour

// liveness tells a daemon that works or waits from one that is stuck.
type liveness struct{ last atomic.Pointer[time.Time] }

// resetWatchdog marks progress, after which more is expected.
func (l *liveness) resetWatchdog() { l.last.Store(new(time.Now())) }

// suspendWatchdog expects no progress until the next resetWatchdog.
func (l *liveness) suspendWatchdog() { l.last.Store(nil) }

func (l *liveness) alive() bool {
	last := l.last.Load()
	return last == nil || time.Since(*last) < stallLimit
}

func (l *liveness) feedWatchdog(ctx context.Context) {
	interval, err := sd.SdWatchdogEnabled(false)
	if err != nil || interval == 0 {
		return
	}
	for tick := time.Tick(interval / 3); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			if l.alive() {
				notifySystemd(sd.SdNotifyWatchdog)
			}
		}
	}
}
