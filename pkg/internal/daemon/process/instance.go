// Package process is the daemon as a process on its host: its lock against a second
// one, what it tells systemd, and its log.
package process

import (
	"errors"
	"fmt"
	"os"

	"github.com/mcagent/mcagent/pkg/internal/filelock"
	"github.com/mcagent/mcagent/pkg/internal/host"
)

// ErrRunning is why a second daemon does not start.
var ErrRunning = errors.New("cannot run the daemon: another is running on this host; if it is the packaged one, `systemctl disable --now mcagent` stops it")

// openInstanceLock opens the file that a daemon keeps locked while it runs. An offline
// tree must gain no file for this, so there it is the root directory.
func openInstanceLock(h *host.Host, flags int) (*os.File, error) {
	if !h.Live() {
		return os.Open(h.Dir())
	}
	path, err := h.Path("/run/mcagent-daemon.lock")
	if err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDONLY|flags, 0o600)
}

// Lock fails with ErrRunning unless this is the only daemon on the host.
func Lock(h *host.Host) (unlock func(), err error) {
	f, err := openInstanceLock(h, os.O_CREATE)
	if err != nil {
		return nil, fmt.Errorf("cannot run the daemon: %w", err)
	}
	if err := filelock.TryRead(f); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("cannot run the daemon: %w", err)
	}
	unlock = func() { _ = filelock.Release(f) }
	if filelock.OthersHold(f) {
		unlock()
		return nil, ErrRunning
	}
	return unlock, nil
}

// Running reports whether a daemon runs on the host. It takes no lock, so that it
// cannot keep a daemon from starting.
func Running(h *host.Host) bool {
	f, err := openInstanceLock(h, 0)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	return filelock.OthersHold(f)
}
