package process

import (
	"context"
	"sync/atomic"
	"time"

	sd "github.com/coreos/go-systemd/v22/daemon"
	"k8s.io/klog/v2"
)

// NotifySystemd tells systemd, if it has started this process.
func NotifySystemd(state string) {
	if _, err := sd.SdNotify(false, state); err != nil {
		klog.V(1).InfoS("Cannot notify systemd", "err", err)
	}
}

// stallLimit is how long one step of an update may take before the daemon counts
// as stuck. It leaves room for the download of an image.
const stallLimit = 2 * time.Hour

// Liveness tells a daemon that works or waits from one that is stuck.
type Liveness struct{ last atomic.Pointer[time.Time] }

// ResetWatchdog marks progress, after which more is expected.
func (l *Liveness) ResetWatchdog() { l.last.Store(new(time.Now())) }

// SuspendWatchdog expects no progress until the next ResetWatchdog.
func (l *Liveness) SuspendWatchdog() { l.last.Store(nil) }

// Alive is false once the daemon is stuck.
func (l *Liveness) Alive() bool {
	last := l.last.Load()
	return last == nil || time.Since(*last) < stallLimit
}

// FeedWatchdog tells systemd that the daemon is alive, for as long as it is and ctx lasts.
func (l *Liveness) FeedWatchdog(ctx context.Context) {
	interval, err := sd.SdWatchdogEnabled(false)
	if err != nil || interval == 0 {
		return
	}
	for tick := time.Tick(interval / 3); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			if l.Alive() {
				NotifySystemd(sd.SdNotifyWatchdog)
			}
		}
	}
}
