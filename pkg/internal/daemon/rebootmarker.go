package daemon

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/mcagent/mcagent/pkg/internal/daemon/settings"
)

const (
	// rebootMarker is Debian's way to ask for a reboot, and kured's sentinel.
	rebootMarker = "/var/run/reboot-required"
	markerText   = "*** System restart required by mcagent ***\n"
)

// syncRebootMarker asks for the reboot that is left to someone else, and withdraws
// that when a newer target no longer needs one. A marker that we did not write stays.
func (l *loop) syncRebootMarker() error {
	if !l.live {
		return nil
	}
	u := l.status.Update
	wanted := l.ownsUpdate() && u.RebootPending && l.settings.Reboot == settings.RebootExternal
	path, err := l.engine.Host().Path(rebootMarker)
	var have []byte
	if err == nil {
		have, err = os.ReadFile(path)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if err = nil; wanted {
			err = os.WriteFile(path, []byte(markerText), 0o644) // Anyone may see that a reboot is due.
		}
	// A package that asks too may leave the text alone, but adds its name beside it.
	case err == nil && !wanted && bytes.Equal(have, []byte(markerText)) && !l.engine.Host().Exists(rebootMarker+".pkgs"):
		err = os.Remove(path)
	}
	if err != nil {
		return fmt.Errorf("cannot keep %s: %w", rebootMarker, err)
	}
	return nil
}
