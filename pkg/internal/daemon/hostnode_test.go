package daemon

import (
	"errors"
	"fmt"
	"os"
	"path"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcagent/mcagent/pkg/internal/daemon/settings"
	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/test/rig"
)

func (b *testbed) writeSettings(text string) {
	rig.Must(b.t, os.MkdirAll(b.root+path.Dir(settings.Path), 0o755))
	rig.Must(b.t, os.WriteFile(b.root+settings.Path, []byte(text), 0o644))
}

func TestBrokenSettingsHoldUpOnlyWhatWouldAskThem(t *testing.T) {
	b := newTestbed(t, "")
	b.setPolicy("{paths: [/etc/light], actions: [none]}")
	b.writeSettings("window: [{days: [Mon]}]")
	b.engine.Node = HostNode(b.engine, true)
	apply := func(file string) executor.Outcome {
		b.declare(file, "text")
		b.loop.want, _ = b.Desired(t.Context())
		target, err := b.loadTarget(t.Context())
		rig.Must(t, err)
		out, err := b.engine.Run(t.Context(), target, executor.Options{Reboot: true})
		rig.Must(t, err)
		return out
	}
	rig.Equal(t, "a light update", apply("/etc/light").Result, executor.Done)
	out := apply("/etc/heavy")
	rig.Contains(t, fmt.Sprint(out.Result, ": ", out.Reason), "waiting: cannot read "+settings.Path)
	rig.Equal(t, "the file and the requests", b.file("/etc/heavy")+b.requests(), "")

	b.writeSettings("blockers: [{command: [blocker]}]")
	rig.Equal(t, "once they are mended", apply("/etc/heavy").Result, executor.Rebooting)
	rig.Contains(t, b.requests(), "blocker")
}

func TestThePoolsTimeoutBeatsThatOfTheDrainHook(t *testing.T) {
	b := newTestbed(t, drainHooks)
	b.pass(t.Context())
	rig.Equal(t, "the hook's own timeout", b.node.drainHook().Timeout, 10*time.Minute)
	b.want.Instructions.Drain.Timeout = &metav1.Duration{Duration: time.Hour}
	b.pass(t.Context())
	rig.Equal(t, "the timeout in a pool", b.node.drainHook().Timeout, time.Hour)
}

func TestAWaitKeepsItsTimeWhileABlockerIsAskedAgain(t *testing.T) {
	b := newTestbed(t, "drift: {interval: 1000h}\nblockers: [{command: [blocker]}]\n")
	b.declare("/etc/unexplained", "a")
	b.failOn("blocker")
	began := b.clock
	b.passAndSleep()
	var during time.Time
	b.system.Hook = func(string) error {
		during = b.reporter.newest.Feedback.WaitingSince
		return errors.New("not yet")
	}
	b.passAndSleep()
	rig.Equal(t, "the time while it is asked", during, began)
	rig.Equal(t, "the time afterwards", b.reporter.newest.Feedback.WaitingSince, began)
}
