package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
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

// bench runs the loop pass by pass, on a fake clock, source and systemd.
type bench struct {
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

// newBench begins on a Monday at noon.
func newBench(t *testing.T, settings string) *bench {
	t.Helper()
	t.Parallel()
	b := &bench{t: t, root: t.TempDir(), system: executortest.New(), clock: time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC), settings: settings}
	rig.Must(t, os.WriteFile(b.root+"/program", nil, 0o600))
	b.restart()
	return b
}

func (b *bench) restart() {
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

func (*bench) Name() string                      { return "test" }
func (*bench) Run(context.Context, func()) error { return nil }

func (b *bench) Desired(context.Context) (Desired, error) {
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
func (b *bench) declare(pairs ...string) {
	var files []string
	for pair := range slices.Chunk(pairs, 2) {
		files = append(files, fmt.Sprintf("{path: %s, user: {id: %d}, group: {id: %d}, contents: {inline: %s}}", pair[0], os.Getuid(), os.Getgid(), pair[1]))
	}
	b.text = "{variant: fcos, version: 1.5.0, storage: {files: [" + strings.Join(files, ", ") + "]}}"
}

// setPolicy gives the host a policy with these rules.
func (b *bench) setPolicy(rules ...string) {
	rig.Must(b.t, os.MkdirAll(b.root+source.PolicyDir, 0o755))
	text := "{apiVersion: mcagent.io/v1, kind: Policy, spec: {rules: [" + strings.Join(rules, ", ") + "]}}"
	rig.Must(b.t, os.WriteFile(b.root+source.PolicyDir+"/test.yaml", []byte(text), 0o644))
}

// editByHand changes a file, and tells the loop as inotify would.
func (b *bench) editByHand(path, text string) {
	rig.Must(b.t, os.WriteFile(b.root+path, []byte(text), 0o644))
	b.drift.invalidate()
}

// failOn makes the system fail each request that ends in this text.
func (b *bench) failOn(suffix string) {
	b.system.Hook = func(request string) error {
		if strings.HasSuffix(request, suffix) {
			return errors.New("it broke")
		}
		return nil
	}
}

// requests lists what the system was asked since the last call.
func (b *bench) requests() string { return strings.Join(b.system.Requests(), ", ") }

// reboot starts a new boot, and a new daemon in it.
func (b *bench) reboot() {
	b.system.Boot()
	b.restart()
}

// passAndSleep does a pass, and then sleeps for as long as it asks.
func (b *bench) passAndSleep() time.Duration {
	d := b.pass(b.t.Context()).Sub(b.clock)
	b.clock = b.clock.Add(d)
	return d
}

func (b *bench) sleeps(n int) string {
	var all []string
	for range n {
		all = append(all, b.passAndSleep().String())
	}
	return strings.Join(all, " ")
}

func (b *bench) file(path string) string {
	data, _ := os.ReadFile(b.root + path)
	return string(data)
}

func TestTheBackOffDoublesToItsCapAndOutlivesTheDaemon(t *testing.T) {
	b := newBench(t, "drift: {interval: 1000h}")
	b.text = "broken"
	rig.Equal(t, "the pauses", b.sleeps(8), "10s 20s 40s 1m20s 2m40s 5m20s 10m0s 10m0s")

	b.clock = b.clock.Add(-time.Minute)
	b.restart()
	rig.Equal(t, "pause, attempts and loads after a restart", fmt.Sprint(b.passAndSleep(), b.Attempts, b.loads), "1m0s 8 8")
	b.passAndSleep()
	b.clock = b.clock.AddDate(-1, 0, 0)
	rig.Equal(t, "the pause when the clock is set back", b.passAndSleep(), 10*time.Minute)

	b.clock = b.clock.Add(-time.Minute)
	_, err := Retry(t.Context(), b.engine, false)
	rig.Must(t, err)
	rig.Equal(t, "pause, attempts and loads after a retry", fmt.Sprint(b.passAndSleep(), b.Attempts, b.loads), "10s 1 10")
	rig.Contains(t, b.LastError, "a.bu")

	b.clock = b.clock.Add(-time.Second)
	b.declare("/etc/motd", "mended")
	b.passAndSleep()
	rig.Equal(t, "the file and the error after an edit", b.file("/etc/motd")+b.LastError, "mended")
}

const nightly = `drift: {interval: 1000h}
windows: [{days: [Mon], start: "23:00", end: "01:00", zone: UTC}]
hooks: {drain: {command: [leave]}, undrain: {command: [join]}}
blockers: [{command: [blocker]}]
`

func TestAWindowIsSleptForAndCheckedAgainAfterTheDrain(t *testing.T) {
	b := newBench(t, nightly)
	blocked, slow := true, true
	b.system.Hook = func(request string) error {
		switch {
		case strings.HasSuffix(request, "blocker") && blocked:
			return errors.New("not now")
		case strings.HasSuffix(request, "leave") && slow:
			b.clock = b.clock.Add(2 * time.Hour)
		}
		return nil
	}
	b.declare("/etc/unknown", "a")
	rig.Equal(t, "the pauses", b.sleeps(3), "11h0m0s 30s 30s")
	rig.Contains(t, b.Waiting, "blocker 1")

	blocked = false
	b.system.Requests()
	b.passAndSleep()
	rig.Contains(t, strings.Join(b.system.Requests(), ", "), "leave, run join")
	rig.Equal(t, "the file, and the next look", b.file("/etc/unknown")+formatTime(b.clock), "2030-01-14 23:00:00 UTC")

	slow = false
	b.passAndSleep()
	rig.Equal(t, "the file", b.file("/etc/unknown"), "a")
	rig.Equal(t, "it reboots", b.system.Stopping(), true)
}

func TestARepairBacksOffWhileTheFileKeepsChanging(t *testing.T) {
	b := newBench(t, "drift: {default: repair}")
	b.declare("/etc/motd", "ours")
	b.pass(t.Context())
	b.editByHand("/etc/motd", "theirs")
	b.pass(t.Context())
	for _, pause := range []time.Duration{10 * time.Second, 20 * time.Second, 40 * time.Second} {
		rig.Equal(t, "the file", b.file("/etc/motd"), "ours")
		b.editByHand("/etc/motd", "theirs")
		rig.Equal(t, "the pause", b.passAndSleep(), pause)
		rig.Equal(t, "the file meanwhile", b.file("/etc/motd"), "theirs")
		b.pass(t.Context())
	}
}

func TestTheFullCheckFindsWhatNoEventShowed(t *testing.T) {
	b := newBench(t, "")
	b.declare("/etc/motd", "ours")
	rig.Equal(t, "the pause", b.passAndSleep(), time.Hour)
	rig.Must(t, os.Chmod(b.root+"/etc/motd", 0o600))
	b.passAndSleep()
	rig.Equal(t, "the drift", fmt.Sprint(b.Drifted, b.Drift[0].Name), "1/etc/motd")
}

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
func (b *bench) passAndStop() {
	ctx, stop := context.WithCancel(b.t.Context())
	defer stop()
	b.engine.System = stopping{b.system, stop}
	b.pass(ctx)
	rig.Equal(b.t, "it was stopped", ctx.Err(), context.Canceled)
	b.restart()
}

// To plan for this file, the daemon must ask whether its reader runs.
const journald = "/etc/systemd/journald.conf"

func TestBeingStoppedWhilePlanningIsNoFailedAttempt(t *testing.T) {
	b := newBench(t, "")
	b.declare(journald, "ours")
	b.passAndStop()
	rig.Equal(t, "loads, attempts, error and file", fmt.Sprint(b.loads, b.Attempts, b.LastError, b.file(journald)), "1 0")
	b.pass(t.Context())
	rig.Equal(t, "the file, with no pause", b.file(journald), "ours")
}

func TestBeingStoppedBeforeARepairIsNotCounted(t *testing.T) {
	b := newBench(t, "drift: {default: repair}")
	b.declare(journald, "ours")
	b.pass(t.Context())
	b.editByHand(journald, "theirs")
	b.refreshDrift(t.Context())
	b.passAndStop()
	rig.Equal(t, "the file", b.file(journald), "theirs")
	b.pass(t.Context())
	rig.Equal(t, "the file, with no pause", b.file(journald), "ours")
}

func TestNothingIsAppliedWhileAReloadWaits(t *testing.T) {
	b := newBench(t, "")
	reload := make(chan os.Signal, 1)
	reload <- syscall.SIGHUP
	b.options.Reload = reload
	b.declare("/etc/motd", "ours")
	rig.Equal(t, "it goes on at once", b.pass(t.Context()).After(b.clock), false)
	rig.Equal(t, "loads", b.loads, 0)
}

func TestAWaitingUpdateOutlastsASilentSourceButNotAWithdrawnTarget(t *testing.T) {
	b := newBench(t, nightly)
	b.declare("/etc/unknown", "a")
	b.pass(t.Context())

	b.sourceErr = errors.New("no route")
	b.restart()
	rig.Equal(t, "the pause", b.passAndSleep(), 30*time.Second)
	rig.Equal(t, "the reason", b.Waiting, "cannot ask the source: no route")
	rig.Equal(t, "the update is open", b.status.Update != nil, true)

	b.sourceErr, b.text, b.want = nil, "", Desired{Version: "none", Waiting: "not your turn"}
	b.pass(t.Context())
	rig.Equal(t, "the reason", b.Waiting, "not your turn")
	rig.Equal(t, "the update is open", b.status.Update != nil, false)
}

func TestAnUpdateEndsAfterItsRebootEvenIfTheSourceIsSilent(t *testing.T) {
	b := newBench(t, "")
	b.declare("/etc/unknown", "a")
	b.pass(t.Context())
	rig.Equal(t, "the requests", b.requests(), "reboot")

	b.sourceErr = errors.New("no route")
	b.reboot()
	b.pass(t.Context())
	rig.Equal(t, "the host", fmt.Sprint(b.status.State, " at ", b.status.Generation), "Done at 1")
}

const drainHooks = "drift: {interval: 1000h}\nhooks: {drain: {command: [leave]}, undrain: {command: [join]}}\n"

func TestATargetThatFailsAfterADrainIsGivenUpUntilARetry(t *testing.T) {
	b := newBench(t, drainHooks)
	b.setPolicy("{paths: [/etc/a], actions: [drain, run: [activate]]}")
	b.system.Hook = func(request string) error {
		if request == "run activate" && b.file("/etc/a") == "bad" {
			return errors.New("it broke")
		}
		return nil
	}
	b.declare("/etc/a", "bad")
	b.sleeps(2)
	rig.Equal(t, "attempts, and it gave up", fmt.Sprint(b.Attempts, b.GaveUp), "2 true")

	// An edit that leaves the config's meaning as it was earns no more tries.
	b.requests()
	b.text += " # a comment"
	b.passAndSleep()
	rig.Equal(t, "the requests, and it gave up", fmt.Sprint(b.requests(), b.GaveUp), "true")

	b.want.Retry = "1"
	b.passAndSleep()
	rig.Contains(t, b.requests(), "run leave")
	rig.Equal(t, "the answer to the source, and it gave up", fmt.Sprint(b.report().Retry, b.GaveUp), "1false")
}

func TestAHaltedUpdateIsResumedAfterEachBackOffEvenIfTheSourceIsBroken(t *testing.T) {
	b := newBench(t, drainHooks)
	b.setPolicy("{paths: [/etc/a], actions: [run: [activate]], onFailure: halt}")
	b.failOn("activate")
	b.declare("/etc/a", "a")
	b.pass(t.Context())
	rig.Equal(t, "it halted", b.status.Update.Halted, true)

	b.requests()
	b.pass(t.Context())
	rig.Equal(t, "the requests during the back-off", b.requests(), "")

	b.system.Hook, b.text = nil, "broken"
	b.pass(t.Context())
	rig.Equal(t, "the requests", b.requests(), "run activate")
	rig.Equal(t, "the generation", b.status.Generation, 1)
}

// hold applies an empty config, as `mcagent apply --hold` would.
func (b *bench) hold() {
	target, err := b.engine.EmptyTarget()
	rig.Must(b.t, err)
	target.Source, target.Hold = "", true
	_, err = b.engine.Run(b.t.Context(), target, executor.Options{})
	rig.Must(b.t, err)
}

func TestAHoldPausesTheDaemonUntilTheSourceAsksForARetry(t *testing.T) {
	b := newBench(t, "")
	b.declare("/etc/motd", "ours")
	b.pass(t.Context())
	b.hold()
	b.pass(t.Context())
	rig.Equal(t, "the file and the reason", b.file("/etc/motd")+b.Waiting, executor.ErrHeld.Error())

	b.want.Retry = "1"
	b.pass(t.Context())
	rig.Equal(t, "the file and the reason", b.file("/etc/motd")+b.Waiting, "ours")
}

func TestEachRequestToForceRebootsOnce(t *testing.T) {
	b := newBench(t, "")
	b.declare("/etc/motd", "ours")
	b.pass(t.Context())
	b.want.Force = "1"
	b.pass(t.Context())
	rig.Contains(t, b.requests(), "reboot")

	b.reboot()
	b.sleeps(2)
	r := b.report()
	rig.Equal(t, "requests, state and answer", fmt.Sprint(b.requests(), r.State, r.Force), "Done1")
}

func TestAReleaseKeepsOrRestoresTheFiles(t *testing.T) {
	for how, want := range map[Release]string{ReleaseKeep: "ours", ReleaseRestore: ""} {
		t.Run(string(how), func(t *testing.T) {
			b := newBench(t, "")
			b.declare("/etc/motd", "ours")
			b.pass(t.Context())
			b.text, b.want.Release = "", how
			b.sleeps(2)
			rig.Equal(t, "the file", b.file("/etc/motd"), want)
			rig.Equal(t, "released, and the generation", fmt.Sprint(b.report().Released, b.status.Generation), "true 0")
			_, err := os.Stat(b.engine.Store().Path())
			rig.Equal(t, "the state directory is gone", errors.Is(err, os.ErrNotExist), true)
		})
	}
}

func TestObservingPlansEachTargetOnceAndWritesNothing(t *testing.T) {
	b := newBench(t, "observeOnly: true")
	b.declare("/etc/unknown", "a")
	b.pass(t.Context())
	b.pass(t.Context())
	rig.Contains(t, b.Waiting, "1 change(s), with disruption reboot")
	rig.Equal(t, "loads, pending and the file", fmt.Sprint(b.loads, b.Pending, b.file("/etc/unknown")), "1 true")
}

func TestDriftBlocksAnUpdateUntilTheConfigDeclaresIt(t *testing.T) {
	b := newBench(t, "drift: {default: block}")
	b.declare("/etc/motd", "ours")
	b.pass(t.Context())
	b.editByHand("/etc/motd", "theirs")
	b.declare("/etc/motd", "newer")
	b.pass(t.Context())
	rig.Contains(t, b.Blocked, "/etc/motd was changed by hand")
	rig.Equal(t, "the file and the state", b.file("/etc/motd")+" "+string(b.report().State), "theirs Degraded")

	b.declare("/etc/motd", "theirs")
	b.pass(t.Context())
	rig.Equal(t, "the block and the generation", fmt.Sprint(b.Blocked, b.status.Generation), "2")
}

func TestOnlyARepairThatNeedsNoDrainGoesBeforeAWaitingUpdate(t *testing.T) {
	b := newBench(t, nightly)
	b.setPolicy("{paths: [/etc/light], actions: [none], drift: repair}", "{paths: [/etc/heavy], actions: [drain], drift: repair}")
	b.declare("/etc/light", "ours", "/etc/heavy", "ours")
	b.passAndSleep()
	b.pass(t.Context())
	b.clock = b.clock.Add(12 * time.Hour)
	b.declare("/etc/light", "ours", "/etc/heavy", "ours", "/etc/unknown", "a")
	b.pass(t.Context())

	b.editByHand("/etc/light", "theirs")
	b.editByHand("/etc/heavy", "theirs")
	b.pass(t.Context())
	b.pass(t.Context())
	rig.Equal(t, "the files", b.file("/etc/light")+" "+b.file("/etc/heavy"), "ours theirs")
	rig.Equal(t, "why the other repair waits", b.Drift[0].Waiting, "the update goes first")
	rig.Contains(t, b.Waiting, "window opens")
}

func TestRepairsThatDrainStopAtTheLimit(t *testing.T) {
	b := newBench(t, drainHooks)
	b.setPolicy("{paths: [/etc/a], actions: [drain], drift: repair}")
	b.declare("/etc/a", "ours")
	b.pass(t.Context())
	for _, want := range []string{"ours", "ours", "theirs"} {
		b.clock = b.clock.Add(time.Hour)
		b.editByHand("/etc/a", "theirs")
		b.pass(t.Context())
		rig.Equal(t, "the file", b.file("/etc/a"), want)
	}
	rig.Contains(t, b.Drift[0].Waiting, "2 repairs have drained")
}

func TestAFailedUndrainIsTriedAgain(t *testing.T) {
	b := newBench(t, drainHooks)
	b.setPolicy("{paths: [/etc/a], actions: [drain]}")
	b.failOn("join")
	b.declare("/etc/a", "a")
	rig.Equal(t, "the pauses", b.sleeps(2), "30s 30s")
	b.system.Hook = nil
	b.passAndSleep()
	rig.Equal(t, "drained, and the generation", fmt.Sprint(b.status.Drained, b.status.Generation), "false 1")
}

func TestAnExternalRebootIsAskedForUntilItIsNotNeeded(t *testing.T) {
	b := newBench(t, "reboot: external")
	rig.Must(t, os.MkdirAll(b.root+"/var/run", 0o755))
	b.declare("/etc/unknown", "a")
	b.pass(t.Context())
	rig.Equal(t, "the marker and the requests", b.file(rebootMarker)+b.requests(), markerText)
	b.reboot()
	b.pass(t.Context())
	rig.Equal(t, "the marker", b.file(rebootMarker), "")
}

// poseidon/fleetlock derives this very ID from this machine ID.
func TestTheLockServerCanBeGivenZincatisID(t *testing.T) {
	calls := make(chan string, 3)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		calls <- r.URL.Path + " " + string(body)
	}))
	defer server.Close()
	b := newBench(t, "lock: {id: zincati, url: '"+server.URL+"'}")
	n := HostNode(b.engine, b.loop.settings, false)
	rig.Must(t, os.Mkdir(b.root+"/etc", 0o755))
	rig.Must(t, os.WriteFile(b.root+"/etc/machine-id", []byte("uninitialized\n"), 0o644))
	rig.Contains(t, fmt.Sprint(n.Lock(t.Context())), "set lock.id")

	rig.Must(t, os.WriteFile(b.root+"/etc/machine-id", []byte("1c09ca98649c4c7abc779cd04c96812e\n"), 0o644))
	rig.Must(t, errors.Join(n.Lock(t.Context()), n.Lock(t.Context()), n.Unlock(t.Context())))
	for _, endpoint := range []string{"pre-reboot", "pre-reboot", "steady-state"} {
		rig.Contains(t, <-calls, endpoint, `"id":"978a225b3d7b40e9acd7ce9b62f68444"`)
	}
}

func TestTheStatusForSystemdIsOneShortLineOfText(t *testing.T) {
	r := Report{State: executor.StateDegraded, Error: "a\nREADY=1\x00\x1b\xff"}
	rig.Equal(t, "the line", r.statusLine(2), `Degraded at generation 2; a READY=1\x00\x1b\xff`)
	r.Error = "x" + strings.Repeat("é", 5000)
	rig.Equal(t, "a long one, cut between two letters", len(r.statusLine(2)), maxStatusLine-1)
}
