package rollout

import (
	"errors"
	"fmt"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/daemon/window"
)

// setWindows checks a pool's windows. It returns the first field that is wrong, and why.
func (p *Pool) setWindows(specs []window.Spec) (field string, err error) {
	for i, spec := range specs {
		w, err := window.Parse(spec)
		if spec.Zone == "Local" {
			err = errors.New(`zone: "Local" differs from host to host: use a name such as Europe/Berlin`)
		}
		if err != nil {
			return fmt.Sprintf("windows[%d]", i), err
		}
		p.windows = append(p.windows, w)
	}
	p.windowSpecs = specs
	return "", nil
}

// WindowOpen reports whether the pool's nodes may drain or reboot at now. With no windows they always may.
func (p *Pool) WindowOpen(now time.Time) bool { return p.windows.Open(now) }

// WindowOpens returns the first moment, now or later, at which the pool's window is open.
func (p *Pool) WindowOpens(now time.Time) time.Time { return p.windows.Next(now) }
