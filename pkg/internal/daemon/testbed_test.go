package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/daemon/settings"
	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/internal/executor/executortest"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/internal/source"
	"github.com/mcagent/mcagent/test/rig"
)

// testbed runs the loop pass by pass, on a fake clock, source and systemd.
type testbed struct {
	*loop
	t        *testing.T
	root     string
	system   *executortest.System
	clock    time.Time
	settings string
	// text is the source's config, and loads counts the attempts.
	text  string
	loads int
	// want holds the rest of the source's answer, and sourceErr takes its place.
	want      Desired
	sourceErr error
}

// newTestbed begins on a Monday at noon.
func newTestbed(t *testing.T, settings string) *testbed {
	t.Helper()
	t.Parallel()
	b := &testbed{t: t, root: t.TempDir(), system: executortest.New(), clock: time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC), settings: settings}
	rig.Must(t, os.WriteFile(b.root+"/program", nil, 0o600))
	b.restart()
	return b
}

func (b *testbed) restart() {
	h, err := host.Open(b.root)
	rig.Must(b.t, err)
	e, err := executor.New(h)
	rig.Must(b.t, err)
	b.t.Cleanup(func() { e.Close(); _ = h.Close() })
	e.System, e.Executable = b.system, b.root+"/program"
	parsed, err := settings.Parse([]byte(b.settings))
	rig.Must(b.t, err)
	s := new(atomic.Pointer[settings.Settings])
	s.Store(parsed)
	b.loop = newLoop(e, Mode{Source: b}, Options{}, s)
	b.loop.clock, b.jitter = func() time.Time { return b.clock }, func() float64 { return 0 }
}

func (*testbed) Name() string                      { return "test" }
func (*testbed) Run(context.Context, func()) error { return nil }

func (b *testbed) Desired(context.Context) (Desired, error) {
	want := b.want
	if b.text == "" || b.sourceErr != nil {
		return want, b.sourceErr
	}
	want.Version = b.text
	want.Load = func(context.Context) (c Content, err error) {
		b.loads++
		in, err := config.Parse([]config.InputFile{{Name: "a.bu", Data: []byte(b.text)}}, config.LoadOptions{})
		if err == nil {
			c.Config, err = in.Select()
		}
		return c, err
	}
	return want, nil
}

// declare gives the source a config of files, each as a path and then its text.
func (b *testbed) declare(pairs ...string) {
	var files []string
	for pair := range slices.Chunk(pairs, 2) {
		files = append(files, fmt.Sprintf("{path: %s, user: {id: %d}, group: {id: %d}, contents: {inline: %s}}", pair[0], os.Getuid(), os.Getgid(), pair[1]))
	}
	b.text = "{variant: fcos, version: 1.5.0, storage: {files: [" + strings.Join(files, ", ") + "]}}"
}

// setPolicy gives the host a policy with these rules.
func (b *testbed) setPolicy(rules ...string) {
	rig.Must(b.t, os.MkdirAll(b.root+source.PolicyDir, 0o755))
	text := "{apiVersion: mcagent.io/v1, kind: Policy, spec: {rules: [" + strings.Join(rules, ", ") + "]}}"
	rig.Must(b.t, os.WriteFile(b.root+source.PolicyDir+"/test.yaml", []byte(text), 0o644))
}

// editByHand changes a file, and tells the loop as inotify would.
func (b *testbed) editByHand(path, text string) {
	rig.Must(b.t, os.MkdirAll(filepath.Dir(b.root+path), 0o755))
	rig.Must(b.t, os.WriteFile(b.root+path, []byte(text), 0o644))
	b.drift.invalidate()
}

// failOn makes the system fail each request that ends in this text.
func (b *testbed) failOn(suffix string) {
	b.system.Hook = func(request string) error {
		if strings.HasSuffix(request, suffix) {
			return errors.New("it broke")
		}
		return nil
	}
}

// requests lists what the system was asked since the last call.
func (b *testbed) requests() string { return strings.Join(b.system.Requests(), ", ") }

// reboot starts a new boot, and a new daemon in it.
func (b *testbed) reboot() {
	b.system.Boot()
	b.restart()
}

// passAndSleep does a pass, and then sleeps for as long as it asks.
func (b *testbed) passAndSleep() time.Duration {
	d := b.pass(b.t.Context()).Sub(b.clock)
	b.clock = b.clock.Add(d)
	return d
}

func (b *testbed) sleeps(n int) string {
	var all []string
	for range n {
		all = append(all, b.passAndSleep().String())
	}
	return strings.Join(all, " ")
}

func (b *testbed) file(path string) string {
	data, _ := os.ReadFile(b.root + path)
	return string(data)
}

const nightly = `drift: {interval: 1000h}
windows: [{days: [Mon], start: "23:00", end: "01:00", zone: UTC}]
hooks: {drain: {command: [leave]}, undrain: {command: [join]}}
blockers: [{command: [blocker]}]
`

// stopping is a system that has the daemon stopped the next time that it is asked about its units.
type stopping struct {
	*executortest.System
	stop func()
}

func (s stopping) ActiveUnits(ctx context.Context) ([]string, error) {
	s.stop()
	return nil, ctx.Err()
}

// passAndStop stops the daemon while it plans, and starts another.
func (b *testbed) passAndStop() {
	ctx, stop := context.WithCancel(b.t.Context())
	defer stop()
	b.engine.System = stopping{b.system, stop}
	b.pass(ctx)
	rig.Equal(b.t, "it was stopped", ctx.Err(), context.Canceled)
	b.restart()
}

// To plan for this file, the daemon must ask whether its reader runs.
const journald = "/etc/systemd/journald.conf"

const drainHooks = "drift: {interval: 1000h}\nhooks: {drain: {command: [leave]}, undrain: {command: [join]}}\n"

// hold applies an empty config, as `mcagent apply --hold` would.
func (b *testbed) hold() {
	target, err := b.engine.Planner().EmptyTarget()
	rig.Must(b.t, err)
	target.Source, target.Hold = "", true
	_, err = b.engine.Run(b.t.Context(), target, executor.Options{})
	rig.Must(b.t, err)
}
