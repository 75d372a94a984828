package rig

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A sandbox is the path of a scratch directory. A network namespace, and for a
// container its cgroups, share the directory's name. The test that made it
// holds a lock on it, so one that nobody holds was left by a killed test.
type sandbox string

const runDir = CacheDir + "/run"

var removeStaleOnce sync.Once

func newSandbox(t testing.TB) sandbox {
	t.Helper()
	needRoot(t)
	// This is held so that no other process takes the new directory for a stale one before it is locked.
	all, err := lock(runDir+".lock", unix.LOCK_EX)
	Must(t, err)
	defer all.Close()
	removeStaleOnce.Do(func() { removeStale(t) })

	s := sandbox(filepath.Join(runDir, "rig-"+strings.ToLower(rand.Text()[:8])))
	held, err := lock(s.path("lock"), unix.LOCK_EX)
	Must(t, err)
	t.Cleanup(func() {
		defer held.Close()
		if err := s.remove(); err != nil {
			t.Errorf("cannot clean up %s: %v", s.name(), err)
		}
	})
	Must(t, Host("ip", "netns", "add", s.name()))
	Must(t, s.ip("link", "set", "lo", "up"))
	return s
}

// removeStale removes the sandboxes that killed tests have left.
func removeStale(t testing.TB) {
	dirs, _ := filepath.Glob(runDir + "/rig-*")
	for _, dir := range dirs {
		s := sandbox(dir)
		held, err := os.Open(s.path("lock"))
		if err != nil {
			continue
		}
		if unix.Flock(int(held.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			if err := s.remove(); err != nil {
				t.Logf("cannot remove what an earlier test left: %v", err)
			}
		}
		held.Close()
	}
}

func (s sandbox) name() string            { return filepath.Base(string(s)) }
func (s sandbox) path(name string) string { return filepath.Join(string(s), name) }
func (s sandbox) netns() string           { return "/run/netns/" + s.name() }

func (s sandbox) ip(args ...string) error {
	return Host("ip", append([]string{"-n", s.name()}, args...)...)
}

func (s sandbox) remove() error {
	if err := s.removeCgroups(); err != nil {
		return err
	}
	err := unix.Unmount(s.path("root"), unix.MNT_DETACH)
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("cannot unmount %s: %w", s.path("root"), err)
	}
	if _, err := os.Stat(s.netns()); err == nil {
		if err := Host("ip", "netns", "del", s.name()); err != nil {
			return err
		}
	}
	return removeTree(string(s))
}

// makeCgroups makes a child of this process's cgroup in each hierarchy, so that
// containers do not share one tree.
func (s sandbox) makeCgroups() ([]string, error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var dirs []string
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		hierarchy := strings.TrimPrefix(fields[1], "name=")
		if _, err := os.Stat("/sys/fs/cgroup/unified"); hierarchy == "" && err == nil {
			hierarchy = "unified"
		}
		parent := filepath.Join("/sys/fs/cgroup", hierarchy, fields[2])
		if _, err := os.Stat(parent + "/cgroup.procs"); err == nil {
			dirs = append(dirs, filepath.Join(parent, s.name()))
		}
	}
	if err := os.WriteFile(s.path("cgroups"), []byte(strings.Join(dirs, "\n")), 0o644); err != nil {
		return nil, err
	}
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return nil, err
		}
		// A version 1 cpuset takes no process until it has these.
		for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(dir, "..", name)); err == nil {
				_ = os.WriteFile(filepath.Join(dir, name), value, 0o644)
			}
		}
	}
	return dirs, nil
}

// removeCgroups kills what is left in the sandbox's cgroups, and removes them.
func (s sandbox) removeCgroups() error {
	list, _ := os.ReadFile(s.path("cgroups"))
	deadline := time.Now().Add(Timeout)
	for {
		var errs []error
		for top := range strings.FieldsSeq(string(list)) {
			errs = append(errs, removeCgroup(top))
		}
		if err := errors.Join(errs...); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func removeCgroup(top string) error {
	var dirs []string
	_ = filepath.WalkDir(top, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	var last error
	for _, dir := range slices.Backward(dirs) {
		procs, _ := os.ReadFile(dir + "/cgroup.procs")
		for field := range strings.FieldsSeq(string(procs)) {
			if pid, _ := strconv.Atoi(field); pid > 1 {
				_ = unix.Kill(pid, unix.SIGKILL)
			}
		}
		if err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			last = err
		}
	}
	return last
}
