package executor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/executor/executortest"
	"github.com/mcagent/mcagent/pkg/internal/executor/planning"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/internal/host/system"
	"github.com/mcagent/mcagent/pkg/internal/reach"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
	"github.com/mcagent/mcagent/test/rig"
)

const (
	webConf  = "/etc/web/web.conf"
	bootConf = "/etc/boot.conf"
	web      = "web.service"
)

// machine is a real tree under a fake systemd, with a service that reads its
// file when it starts, and a file that only a boot reads.
type machine struct {
	t    *testing.T
	root string
	sys  *executortest.System
	node *fakeNode
	boot *fakeBoot
	wall time.Time
	// prober is nil unless a test is about being reachable.
	prober reach.Probes
	// health is the agent's own check, if it has one.
	health func(context.Context, time.Time, []string) error
	// step sees each change to the files, the state and the system.
	step func(what string) error
	// serving and booted are what the service and the boot last read.
	serving, booted string
}

func newMachine(t *testing.T) *machine {
	t.Helper()
	m := &machine{t: t, root: scratch(t), sys: executortest.New(web), wall: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	rig.Must(t, os.MkdirAll(m.root+"/etc/systemd/system/sysinit.target.wants", 0o755))
	rig.Must(t, os.MkdirAll(m.root+"/var/lib", 0o755))
	m.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
	m.write("/etc/group", "root:x:0:\n")
	m.write("/etc/shadow", "root:*:1::::::\n")
	m.write("/etc/shipped", "as shipped")
	m.write("/usr/bin/mcagent", "a program")
	m.write("/usr/lib/systemd/system/"+web, "[Service]\nExecStart=/bin/web\n")
	m.sys.Hook = func(request string) error {
		if err := m.onStep(request); err != nil {
			return err
		}
		if request == "restart "+web {
			if m.serving = m.read(webConf); m.serving == "broken" {
				return errors.New("it crashed")
			}
		}
		return nil
	}
	return m
}

// scratch prefers memory, since the tests flush thousands of times.
func scratch(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("/dev/shm", "mcagent-test-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (m *machine) onStep(what string) error {
	if m.step == nil {
		return nil
	}
	return m.step(what)
}

// with runs do as a process of its own would: it shares nothing with the last.
func (m *machine) with(agent bool, do func(*Engine)) {
	m.t.Helper()
	h, err := host.Open(m.root)
	rig.Must(m.t, err)
	defer h.Close()
	e, err := New(h)
	rig.Must(m.t, err)
	defer e.Close()
	h.Step = func(op, path string) error { return m.onStep(op + " " + path) }
	e.store.Step, e.Executable = h.Step, m.root+"/usr/bin/mcagent"
	e.Prober = m.prober
	e.now = func() time.Time { return m.wall }
	e.sleep = func(ctx context.Context, d time.Duration) error { m.pass(d); return ctx.Err() }
	if m.sys != nil {
		e.System = m.sys
	}
	if m.boot != nil {
		e.Boot = m.boot
	}
	if agent {
		e.Health = m.health
	}
	if agent && m.node != nil {
		e.Node = m.node
	}
	do(e)
}

func (m *machine) pass(d time.Duration) {
	m.wall = m.wall.Add(d)
	m.sys.Advance(d)
}

func (m *machine) run(t planning.Target, opts Options) (out Outcome, err error) {
	m.t.Helper()
	m.with(true, func(e *Engine) { out, err = e.Run(m.t.Context(), t, opts) })
	return out, err
}

// expect runs a target, and insists on the result.
func (m *machine) expect(want Result, t planning.Target, opts Options) error {
	m.t.Helper()
	out, err := m.run(t, opts)
	if failed := want == Refused || want == RolledBack || want == Incomplete || want == Halted; out.Result != want || failed != (err != nil) {
		m.t.Fatalf("got %+v, %v; want %q", out, err, want)
	}
	return err
}

func (m *machine) apply(t planning.Target) {
	m.t.Helper()
	_ = m.expect(Done, t, Options{})
	m.sys.Requests()
}

func (m *machine) resume(opts Options) (out Outcome, err error) {
	m.t.Helper()
	m.with(true, func(e *Engine) { out, err = e.Resume(m.t.Context(), opts) })
	return out, err
}

// reboot boots the machine: the early guard runs, and then all is read afresh.
func (m *machine) reboot() {
	m.t.Helper()
	m.sys.Boot()
	if m.boot != nil {
		m.boot.running = m.boot.next
	}
	// The boot goes on whatever becomes of the guard.
	defer m.startServices()
	m.with(false, func(e *Engine) {
		if err := e.GuardEarly(m.t.Context()); m.step == nil {
			rig.Must(m.t, err)
		}
	})
}

func (m *machine) startServices() {
	m.serving, m.booted = m.read(webConf), m.read(bootConf)
	status := system.UnitStatus{Load: "loaded", Active: "active", Run: 1}
	if m.serving == "broken" {
		status.Active = "failed"
	}
	m.sys.SetUnit(web, status)
}

// guard gives the guard one look, with the update's owner gone.
func (m *machine) guard() (over bool) {
	m.t.Helper()
	m.sys.SetDead(true)
	defer m.sys.SetDead(false)
	m.with(false, func(e *Engine) { _, over, _ = e.guardOnce(m.t.Context()) })
	return over
}

// leaveToGuard lets the guard work until it is done, and counts its reboots.
func (m *machine) leaveToGuard() (reboots int) {
	m.t.Helper()
	for range 10 {
		if m.sys.Stopping() {
			reboots++
			m.reboot()
		}
		if m.guard() {
			return reboots
		}
	}
	m.t.Fatalf("the guard did not end the update: %+v", m.status().Update)
	return reboots
}

func (m *machine) status() (s *Status) {
	m.t.Helper()
	m.with(false, func(e *Engine) {
		var err error
		s, err = e.Status()
		rig.Must(m.t, err)
	})
	return s
}

func (m *machine) wantStatus(state State, generation uint64) *Status {
	m.t.Helper()
	s := m.status()
	if s.State != state || s.Generation != generation {
		m.t.Fatalf("the host is %s at %d (update %+v, failure %+v), want %s at %d", s.State, s.Generation, s.Update, s.Failure, state, generation)
	}
	return s
}

func (m *machine) wantRequests(want ...string) {
	m.t.Helper()
	equal(m.t, "requests", m.sys.Requests(), want)
}

func (m *machine) wantFile(path, want string) {
	m.t.Helper()
	if got := m.read(path); got != want {
		m.t.Fatalf("%s holds %q, want %q", path, got, want)
	}
}

func (m *machine) write(path, text string) {
	m.t.Helper()
	rig.Must(m.t, os.MkdirAll(filepath.Dir(m.root+path), 0o755))
	rig.Must(m.t, os.WriteFile(m.root+path, []byte(text), 0o644))
}

func (m *machine) read(path string) string {
	data, _ := os.ReadFile(m.root + path)
	return string(data)
}

// tree lists all but the state.
func (m *machine) tree() (lines []string) {
	m.t.Helper()
	rig.Must(m.t, filepath.WalkDir(m.root, func(p string, d fs.DirEntry, err error) error {
		name := strings.TrimPrefix(p, m.root)
		if err != nil || name == "/var/lib/mcagent" {
			return filepath.SkipDir
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		text, isFile := os.Readlink(p)
		if isFile != nil {
			text = m.read(name)
		}
		lines = append(lines, fmt.Sprintf("%s %v %q", name, info.Mode(), text))
		return nil
	}))
	return lines
}

type files map[string]string

// target declares files. A text that begins with "->" is a link.
func target(declared files) planning.Target {
	blobs := config.MemBlobs{}
	c := &config.Resolved{Blobs: blobs}
	uid, gid := os.Getuid(), os.Getgid()
	for _, path := range slices.Sorted(maps.Keys(declared)) {
		entry := config.Entry{Path: path, Type: config.File, User: config.Owner{ID: &uid}, Group: config.Owner{ID: &gid}}
		if to, ok := strings.CutPrefix(declared[path], "->"); ok {
			entry.Type, entry.Target = config.Symlink, to
		} else {
			content := blobs.Add([]byte(declared[path]))
			entry.Content = &content
		}
		c.Entries = append(c.Entries, entry)
	}
	rule := func(path string, steps ...policy.Step) policy.Rule {
		return policy.Rule{Name: path, Source: "test", Paths: []string{path}, Steps: steps}
	}
	return planning.Target{Config: c, Policy: &policy.Policy{Base: "strict", OnFailure: policy.FailRollback, Rules: []policy.Rule{
		rule(webConf, policy.Step{Type: policy.Restart, Units: []string{web}}),
		rule(bootConf, policy.Step{Type: policy.Reboot}),
		rule("/etc/drained.conf", policy.Step{Type: policy.Drain}),
		rule("/etc", policy.Step{Type: policy.None}),
	}}}
}

func numbered(t planning.Target, source string, generation uint64) planning.Target {
	t.Source, t.Generation = source, generation
	return t
}

func onFailure(t planning.Target, answer policy.OnFailure) planning.Target {
	t.Policy.OnFailure = answer
	return t
}

func withArguments(t planning.Target, arguments ...string) planning.Target {
	t.Config.OS.KernelArguments = arguments
	return t
}

// fakeNode fails the calls that errs names.
type fakeNode struct {
	m               *machine
	errs            map[string]error
	log             []string
	locked, drained bool
}

func (m *machine) addNode() *fakeNode {
	m.node = &fakeNode{m: m, errs: map[string]error{}}
	return m.node
}

func (n *fakeNode) call(name string, flag *bool, value bool) error {
	n.log = append(n.log, name)
	if err := errors.Join(n.m.onStep(name), n.errs[name]); err != nil {
		return err
	}
	*flag = value
	return nil
}

func (n *fakeNode) Permit(context.Context) error  { return n.errs["permit"] }
func (n *fakeNode) Lock(context.Context) error    { return n.call("lock", &n.locked, true) }
func (n *fakeNode) Unlock(context.Context) error  { return n.call("unlock", &n.locked, false) }
func (n *fakeNode) Drain(context.Context) error   { return n.call("drain", &n.drained, true) }
func (n *fakeNode) Undrain(context.Context) error { return n.call("undrain", &n.drained, false) }

func (n *fakeNode) want(calls ...string) {
	n.m.t.Helper()
	equal(n.m.t, "calls to the node", n.log, calls)
	n.log = nil
}

// fakeBoot keeps kernel arguments for the running boot, and for the next.
type fakeBoot struct {
	m             *machine
	running, next []string
}

func (m *machine) addBoot() *fakeBoot {
	m.boot = &fakeBoot{m: m}
	return m.boot
}

func (*fakeBoot) Name() string { return "fake" }

func (b *fakeBoot) Facts(context.Context, config.OS) (plan.BootFacts, error) {
	return plan.BootFacts{Backend: b.Name(), Cmdline: append([]string{"ro"}, b.running...), OwnArguments: []string{"ro"}}, nil
}

func (*fakeBoot) Prepare(_ context.Context, c plan.OSChange, _ func(string)) (json.RawMessage, error) {
	return json.Marshal(c)
}

func side(record json.RawMessage, old bool) []string {
	var c plan.OSChange
	if _ = json.Unmarshal(record, &c); old {
		return c.From.KernelArguments
	}
	return c.To.KernelArguments
}

func (b *fakeBoot) set(what string, arguments []string) error {
	if err := b.m.onStep(what); err != nil {
		return err
	}
	b.next = arguments
	return nil
}

func (b *fakeBoot) Apply(_ context.Context, r json.RawMessage) error {
	return b.set("apply", side(r, false))
}
func (b *fakeBoot) Commit(_ context.Context, r json.RawMessage) error {
	return b.set("commit", side(r, false))
}
func (*fakeBoot) CheckNextBoot(context.Context) error { return nil }

func (b *fakeBoot) Revert(_ context.Context, r json.RawMessage) error {
	return b.set("revert", side(r, true))
}

func (b *fakeBoot) Verify(_ context.Context, r json.RawMessage, reverted bool) error {
	if !slices.Equal(b.running, side(r, reverted)) {
		return fmt.Errorf("the kernel has %q", b.running)
	}
	return nil
}

func equal(t *testing.T, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %s\nwant %s", what, strings.Join(got, "\n     "), strings.Join(want, "\n     "))
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want %q in it", err, part)
		}
	}
}
