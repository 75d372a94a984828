package rig

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

// Options shape a machine. The zero value gives one with loopback alone.
type Options struct {
	// Hostname defaults to the machine's unique name.
	Hostname string
	Network  *Network
	// Debian13 picks a root with systemd 257 on cgroup v2, and with nginx, redis,
	// Podman and dnf, in place of Debian 12.
	Debian13 bool
	// Enable names services of the base, such as "ssh.service", to start at boot.
	Enable []string
	// ReadOnlyBinds maps paths in the machine to paths on the host.
	ReadOnlyBinds map[string]string
	// Volumes are directories to keep off the overlay, since overlays do not nest.
	Volumes []string
	// Flags are more arguments for systemd-nspawn.
	Flags []string
	// NoBinary leaves out /usr/bin/mcagent.
	NoBinary bool
}

// Machine is a container. Its methods fail the test that made it on any error,
// except for those that return one.
type Machine struct {
	Agent
	Name string
	// IP is eth0's address, if the machine is on a network.
	IP string
	// Root is the machine's "/" as the host sees it. Absolute links in it lead to
	// the host, so prefer WriteFile and ReadFile.
	Root string

	t     testing.TB
	box   sandbox
	flags []string
	env   []string // for systemd-nspawn

	boots  atomic.Int32
	nspawn atomic.Int32  // its process ID, or 0
	init   atomic.Int32  // the last known process ID of its PID 1
	cut    atomic.Bool   // set to keep it from booting again
	off    chan struct{} // closed when it has stopped for good; nil before Boot
}

// Start makes a machine and boots it.
func Start(t testing.TB, opts Options) *Machine {
	t.Helper()
	m := New(t, opts)
	m.Boot()
	return m
}

// New makes a machine that is off, so that files can be put in before Boot.
func New(t testing.TB, opts Options) *Machine {
	t.Helper()
	root := Base
	if opts.Debian13 {
		root = base13
	}
	base := root(t)
	box := newSandbox(t)
	m := &Machine{Name: cmp.Or(opts.Hostname, box.name()), Root: box.path("root"), t: t, box: box}
	m.Agent = Agent{t, m.Exec, m.poll}
	t.Cleanup(func() {
		if t.Failed() {
			m.dumpLogs()
		}
		m.PowerCut()
	})

	for _, dir := range []string{"root", "upper", "work", "binary/usr/bin"} {
		Must(t, os.MkdirAll(box.path(dir), 0o755))
	}
	if !opts.NoBinary {
		bin, dst := Binary(t), box.path("binary/usr/bin/mcagent")
		if os.Link(bin, dst) != nil {
			Must(t, Host("cp", bin, dst))
		}
	}
	layers := fmt.Sprintf("lowerdir=%s:%s,upperdir=%s,workdir=%s", box.path("binary"), base, box.path("upper"), box.path("work"))
	if err := unix.Mount("overlay", m.Root, "overlay", 0, layers); err != nil {
		t.Fatalf("cannot mount an overlay at %s: %v", m.Root, err)
	}
	if opts.Network != nil {
		m.IP = opts.Network.join(t, box)
	}
	m.personalize(opts.Enable)
	m.flags = m.nspawnFlags(opts)
	if opts.Debian13 {
		m.allowPodman()
	}
	return m
}

// personalize gives the machine an identity, and turns off what the packages
// enabled, so that it boots fast and leaves the host's clock alone.
func (m *Machine) personalize(enable []string) {
	m.t.Helper()
	var id [16]byte
	rand.Read(id[:])
	m.WriteFile("/etc/machine-id", fmt.Sprintf("%x\n", id), 0o444)
	m.WriteFile("/etc/hostname", m.Name+"\n", 0o644)
	m.WriteFile("/etc/hosts", "127.0.0.1 localhost\n127.0.1.1 "+m.Name+"\n", 0o644)
	m.WriteFile("/etc/resolv.conf", "", 0o644)
	m.WriteFile("/etc/default/chrony", "DAEMON_OPTS=\"-F 1 -x\"\n", 0o644)
	m.WriteFile("/usr/lib/systemd/system/chrony.service.d/rig.conf", "[Unit]\nConditionCapability=\n", 0o644)

	for _, pattern := range []string{"*.wants/*", "*.service"} {
		links, err := filepath.Glob(filepath.Join(m.Root, "etc/systemd/system", pattern))
		Must(m.t, err)
		for _, link := range links {
			Must(m.t, os.Remove(link))
		}
	}
	if len(enable) > 0 {
		// In a chroot, since Debian's systemctl runs the root's update-rc.d too.
		Must(m.t, Host("chroot", append([]string{m.Root, "systemctl", "enable"}, enable...)...))
	}
}

func (m *Machine) nspawnFlags(opts Options) []string {
	m.t.Helper()
	flags := []string{
		"--quiet", "--boot", "--directory=" + m.Root, "--machine=" + m.box.name(), "--register=no", "--keep-unit",
		"--network-namespace-path=" + m.box.netns(), "--console=read-only",
		"--resolv-conf=off", "--timezone=off", "--link-journal=no",
		"--capability=CAP_NET_ADMIN", // for its own network namespace
		"--system-call-filter=fanotify_init fanotify_mark",
		// These reach past the container, to the host's clock, audit state and kernel.
		"--drop-capability=CAP_SYS_TIME,CAP_AUDIT_CONTROL,CAP_SYS_MODULE",
	}
	for _, inside := range opts.Volumes {
		dir := filepath.Join(m.box.path("volumes"), inside)
		Must(m.t, os.MkdirAll(dir, 0o755))
		flags = append(flags, "--bind="+dir+":"+inside)
	}
	for inside, outside := range opts.ReadOnlyBinds {
		flags = append(flags, "--bind-ro="+outside+":"+inside)
	}
	return append(flags, opts.Flags...)
}

func (m *Machine) dumpLogs() {
	if r := m.Exec("journalctl", "--no-pager", "--no-hostname", "--output=short-precise", "--lines=60"); r.Code == 0 {
		m.t.Logf("journal of %s:\n%s", m.Name, r.Stdout)
		return
	}
	console, _ := os.ReadFile(m.box.path("console.log"))
	m.t.Logf("console of %s:\n%s", m.Name, console[max(0, len(console)-8<<10):])
}
