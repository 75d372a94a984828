package daemon

import (
	"errors"
	"fmt"
	"os"

	"github.com/mcagent/mcagent/pkg/internal/filelock"
	"github.com/mcagent/mcagent/pkg/internal/host"
)

// ErrRunning is why a second daemon does not start.
var ErrRunning = errors.New("cannot run the daemon: another is running on this host; if it is the packaged one, `systemctl disable --now mcagent` stops it")

// openClaim opens what a daemon keeps locked while it runs. An offline tree gets
// no file for this, so there it is the root itself.
func openClaim(h *host.Host, flags int) (*os.File, error) {
	if !h.Live() {
		return os.Open(h.Dir())
	}
	path, err := h.Path("/run/mcagent-daemon.lock")
	if err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDONLY|flags, 0o600)
}

// claim admits one daemon to a host.
func claim(h *host.Host) (release func(), err error) {
	f, err := openClaim(h, os.O_CREATE)
	if err != nil {
		return nil, fmt.Errorf("cannot run the daemon: %w", err)
	}
	if err := filelock.TryRead(f); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("cannot run the daemon: %w", err)
	}
	release = func() { _ = filelock.Release(f) }
	if filelock.OthersHold(f) {
		release()
		return nil, ErrRunning
	}
	return release, nil
}

// Running reports whether a daemon runs on the host. It takes no lock, so a look
// cannot keep a daemon from starting.
func Running(h *host.Host) bool {
	f, err := openClaim(h, 0)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	return filelock.OthersHold(f)
}
