package process

import (
	"errors"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/test/rig"
)

func TestOnlyOneDaemonRunsOnAHost(t *testing.T) {
	h, err := host.Open(t.TempDir())
	rig.Must(t, err)
	unlock, err := Lock(h)
	rig.Must(t, err)
	_, err = Lock(h)
	rig.Equal(t, "a second is refused", errors.Is(err, ErrRunning), true)
	rig.Equal(t, "one runs", Running(h), true)
	unlock()
	rig.Equal(t, "one runs after the first has ended", Running(h), false)
}

func TestOnlyADaemonThatIsAtWorkCanBeStuck(t *testing.T) {
	var l Liveness
	l.last.Store(new(time.Now().Add(-stallLimit)))
	rig.Equal(t, "alive with no progress", l.Alive(), false)
	l.SuspendWatchdog()
	rig.Equal(t, "alive while it waits", l.Alive(), true)
}
