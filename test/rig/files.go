package rig

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// WriteFile writes a file in the machine, on or off, and makes its parents.
func (m *Machine) WriteFile(name, contents string, mode fs.FileMode) {
	m.t.Helper()
	Must(m.t, m.mkdirAll(path.Dir(name)))
	f, err := m.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC)
	Must(m.t, err)
	_, err = f.WriteString(contents)
	Must(m.t, errors.Join(err, f.Chmod(mode), f.Close()))
}

// ReadFile returns the contents of a file in the machine, on or off.
func (m *Machine) ReadFile(name string) string {
	m.t.Helper()
	f, err := m.open(name, unix.O_RDONLY)
	Must(m.t, err)
	defer f.Close()
	data, err := io.ReadAll(f)
	Must(m.t, err)
	return string(data)
}

// Exists reports whether anything, a dangling link too, is at name.
func (m *Machine) Exists(name string) bool {
	m.t.Helper()
	f, err := m.open(name, unix.O_PATH|unix.O_NOFOLLOW)
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	Must(m.t, err)
	f.Close()
	return true
}

func (m *Machine) mkdirAll(dir string) error {
	if m.Exists(dir) {
		return nil
	}
	if err := m.mkdirAll(path.Dir(dir)); err != nil {
		return err
	}
	parent, err := m.open(path.Dir(dir), unix.O_PATH)
	if err != nil {
		return err
	}
	defer parent.Close()
	return unix.Mkdirat(int(parent.Fd()), path.Base(dir), 0o755)
}

// open resolves name as the machine would, so that no link leads to the host.
// While the machine runs, its own mounts are seen too.
func (m *Machine) open(name string, flags uint64) (*os.File, error) {
	top, err := os.Open(m.Root)
	if pid, down := m.PID(); down == nil && err == nil {
		if live, err := os.Open(fmt.Sprintf("/proc/%d/root", pid)); err == nil {
			top.Close()
			top = live
		}
	}
	if err != nil {
		return nil, err
	}
	defer top.Close()
	how := unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o600
	}
	for {
		fd, err := unix.Openat2(int(top.Fd()), name, &how)
		switch {
		case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR): // a rename or mount raced with it
		case err != nil:
			return nil, fmt.Errorf("cannot open %s in %s: %w", name, m.Name, err)
		default:
			return os.NewFile(uintptr(fd), name), nil
		}
	}
}
