package daemon

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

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

// claimedByOther looks without locking, so that a look cannot keep a daemon from starting.
func claimedByOther(f *os.File) bool {
	probe := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &probe) == nil && probe.Type != unix.F_UNLCK
}

// claim admits one daemon to a host.
func claim(h *host.Host) (io.Closer, error) {
	f, err := openClaim(h, os.O_CREATE)
	if err != nil {
		return nil, fmt.Errorf("cannot run the daemon: %w", err)
	}
	if err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK}); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("cannot run the daemon: %w", err)
	}
	if claimedByOther(f) {
		_ = f.Close()
		return nil, ErrRunning
	}
	return f, nil
}

// Running reports whether a daemon runs on the host.
func Running(h *host.Host) bool {
	f, err := openClaim(h, 0)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	return claimedByOther(f)
}
