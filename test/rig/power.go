package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// rebootStatus is how systemd-nspawn exits when its container reboots.
const rebootStatus = 133

// Boot turns the machine on and waits until it has started. From then on it
// comes back by itself after each reboot.
func (m *Machine) Boot() {
	m.t.Helper()
	if m.on() {
		m.t.Fatalf("cannot boot %s: it is on", m.Name)
	}
	m.cut.Store(false)
	off := make(chan struct{})
	m.off = off
	go func() {
		defer close(off)
		// The parent-death signal comes when the starting thread ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		for again := true; again && !m.cut.Load(); {
			var err error
			if again, err = m.bootOnce(); err != nil {
				m.t.Errorf("cannot run %s: %v", m.Name, err)
			}
		}
	}()
	m.WaitReboot("")
}

// bootOnce runs the machine until it stops, and reports whether it asked to reboot.
func (m *Machine) bootOnce() (reboot bool, err error) {
	cgroups, err := m.box.makeCgroups()
	if err != nil {
		return false, err
	}
	console, err := os.OpenFile(m.box.path("console.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return false, err
	}
	defer console.Close()

	const script = `for g in $CGROUPS; do echo $$ >$g/cgroup.procs; done; exec systemd-nspawn "$@"`
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, m.flags...)...)
	cmd.Env = append(os.Environ(), "SYSTEMD_NSPAWN_LOCK=0", "CGROUPS="+strings.Join(cgroups, " "))
	cmd.Env = append(cmd.Env, m.env...)
	cmd.Stdout, cmd.Stderr = console, console
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := cmd.Start(); err != nil {
		return false, err
	}
	m.boots.Add(1)
	m.nspawn.Store(int32(cmd.Process.Pid))
	_ = cmd.Wait()
	m.nspawn.Store(0)
	return cmd.ProcessState.ExitCode() == rebootStatus, m.box.removeCgroups()
}

func (m *Machine) on() bool {
	select {
	case <-m.off:
		return false
	default:
		return m.off != nil
	}
}

// Boots counts the times that the machine has begun to boot.
func (m *Machine) Boots() int { return int(m.boots.Load()) }

// BootID returns the ID of the running boot.
func (m *Machine) BootID() string {
	m.t.Helper()
	return strings.TrimSpace(m.ReadFile("/proc/sys/kernel/random/boot_id"))
}

// Reboot reboots the machine cleanly, and waits until it has started again.
func (m *Machine) Reboot() {
	m.t.Helper()
	old := m.BootID()
	m.Exec("systemctl", "reboot") // This may be killed before it can exit.
	m.WaitReboot(old)
}

// WaitReboot waits until a boot other than old has started up, and returns its ID.
func (m *Machine) WaitReboot(old string) (id string) {
	m.t.Helper()
	Eventually(m.t, m.Name+" to boot", func() error {
		if !m.on() {
			m.t.Fatalf("%s is off", m.Name)
		}
		if _, err := m.PID(); err != nil {
			return err
		}
		r := m.poll("sh", "-c", `id=$(cat /proc/sys/kernel/random/boot_id); echo $id; [ $id = "$0" ] || systemctl is-system-running`, old)
		var state string
		id, state, _ = strings.Cut(strings.TrimSpace(r.Stdout), "\n")
		if state != "running" && state != "degraded" {
			return fmt.Errorf("it is in boot %q, state %q %s", id, state, r.Stderr)
		}
		return nil
	})
	return id
}

// PowerCut kills each process of the machine at once and leaves it off. Unlike
// a real cut, it loses nothing that was written and not yet synced.
func (m *Machine) PowerCut() {
	m.t.Helper()
	m.cut.Store(true)
	for deadline := time.Now().Add(Timeout); m.on(); {
		if pid, err := m.PID(); err == nil {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		} else {
			_ = m.box.removeCgroups() // It is between two boots.
		}
		select {
		case <-m.off:
		case <-time.After(time.Second):
			if time.Now().After(deadline) {
				m.t.Fatalf("cannot stop %s", m.Name)
			}
		}
	}
}

// PID returns the host's process ID for the machine's systemd. It changes at each boot.
func (m *Machine) PID() (int, error) {
	parent := int(m.nspawn.Load())
	if parent == 0 {
		return 0, errors.New("the machine is not running")
	}
	if pid := int(m.init.Load()); isInit(pid, parent) {
		return pid, nil
	}
	procs, err := os.ReadDir("/proc")
	if err != nil {
		return 0, err
	}
	for _, p := range procs {
		if pid, err := strconv.Atoi(p.Name()); err == nil && isInit(pid, parent) {
			m.init.Store(int32(pid))
			return pid, nil
		}
	}
	return 0, errors.New("the machine's systemd is not running")
}

func isInit(pid, parent int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	f := strings.Fields(string(stat))
	return len(f) > 3 && f[1] == "(systemd)" && f[2] != "Z" && f[3] == strconv.Itoa(parent)
}
