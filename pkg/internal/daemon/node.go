package daemon

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"time"

	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/internal/daemon/fleetlock"
	"github.com/mcagent/mcagent/pkg/internal/daemon/settings"
	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/internal/member"
)

// slotFile remembers where a slot was asked for, and by what name, so that it
// is freed there even if the update changes the settings or the host's name.
const slotFile = "slot.json"

// node puts a host's windows, blockers, lock and hooks around a mode's own Node.
type node struct {
	engine    *executor.Engine
	settings  *settings.Settings
	inner     executor.Node
	poolDrain member.Drain
	now       func() time.Time
	// ignoreWindow reports whether the windows are overridden.
	ignoreWindow func() bool
	// drainContext gives the context of a drain, and what to call after it.
	drainContext func(context.Context) (context.Context, func())

	// windowOpens is when the window that Permit last found closed opens.
	windowOpens time.Time
}

// orNil gives no Node where it would do nothing, since the guard can then finish
// an update alone. An offline tree runs no hook and takes no slot.
func (n *node) orNil() executor.Node {
	if n.engine.System == nil {
		return n.inner
	}
	s := n.settings
	if n.inner == nil && len(s.Windows) == 0 && len(s.Blockers) == 0 && s.Lock == nil && s.Hooks == (settings.Hooks{}) {
		if slot, err := n.slot(); err == nil && slot == (fleetlock.Client{}) {
			return nil
		}
	}
	return n
}

func (n *node) Permit(ctx context.Context) error {
	if err := n.checkWindow(); err != nil {
		return err
	}
	for i := range n.settings.Blockers {
		if err := n.run(ctx, &n.settings.Blockers[i]); err != nil {
			return fmt.Errorf("blocker %d holds the update: %w", i+1, err)
		}
	}
	if n.inner != nil {
		if err := n.inner.Permit(ctx); err != nil {
			return err
		}
	}
	if n.ignoreWindow() && !n.settings.Windows.Open(n.now()) {
		klog.InfoS("Ignoring the maintenance window, as an operator asked")
	}
	// The blockers may have outlasted the window.
	return n.checkWindow()
}

func (n *node) checkWindow() error {
	now := n.now()
	if n.windowOpens = (time.Time{}); n.ignoreWindow() || n.settings.Windows.Open(now) {
		return nil
	}
	n.windowOpens = n.settings.Windows.Next(now)
	return fmt.Errorf("the maintenance window opens at %s", formatTime(n.windowOpens))
}

func (n *node) Lock(ctx context.Context) error {
	if n.inner != nil {
		if err := n.inner.Lock(ctx); err != nil {
			return err
		}
	}
	if n.settings.Lock == nil {
		return nil
	}
	slot, err := n.slot()
	if err != nil {
		return err
	}
	if !n.configured(slot) {
		if err := n.freeSlot(ctx); err != nil {
			return err
		}
		slot = *n.settings.Lock
		if slot.ID, err = n.lockID(); err != nil {
			return fmt.Errorf("cannot name this host to the lock server; set lock.id: %w", err)
		}
		if err := n.engine.Store().WriteNote(slotFile, slot); err != nil {
			return err
		}
	}
	return slot.Lock(ctx)
}

func (n *node) Unlock(ctx context.Context) error {
	if err := n.freeSlot(ctx); err != nil || n.inner == nil {
		return err
	}
	return n.inner.Unlock(ctx)
}

func (n *node) freeSlot(ctx context.Context) error {
	slot, err := n.slot()
	if err != nil || slot == (fleetlock.Client{}) {
		return err
	}
	if err := slot.Unlock(ctx); err != nil {
		if n.configured(slot) || ctx.Err() != nil {
			return err
		}
		// A server whose URL was mistyped, or that is gone, must not block updates for ever.
		klog.ErrorS(err, "Giving up on a lock server that the settings no longer name; free the slot there by hand", "id", slot.ID, "group", slot.Group)
	}
	return n.engine.Store().WriteNote(slotFile, fleetlock.Client{})
}

func (n *node) slot() (slot fleetlock.Client, err error) {
	err = n.engine.Store().ReadNote(slotFile, &slot)
	return slot, err
}

// configured reports whether the settings still name the slot.
func (n *node) configured(slot fleetlock.Client) bool {
	l := n.settings.Lock
	if l == nil || l.URL != slot.URL || l.Group != slot.Group {
		return false
	}
	id, err := n.lockID()
	return l.ID == "" || err != nil || id == slot.ID
}

// lockID names the host to the lock server. The default is the host name, and a hash of
// the machine ID in case two hosts share a name. The machine ID itself must stay private.
func (n *node) lockID() (string, error) {
	given := n.settings.Lock.ID
	if given != "" && given != fleetlock.Zincati {
		return given, nil
	}
	machine, err := n.engine.Host().ReadFile("/etc/machine-id")
	if err != nil {
		return "", err
	}
	if given == fleetlock.Zincati {
		return fleetlock.ZincatiID(machine)
	}
	name, err := os.Hostname()
	sum := sha256.Sum256(append([]byte("mcagent "), machine...))
	return fmt.Sprintf("%s-%x", name, sum[:6]), err
}

func (n *node) Drain(ctx context.Context) (err error) {
	ctx, done := n.drainContext(ctx)
	defer done()
	if n.inner != nil {
		err = n.inner.Drain(ctx)
	}
	if err == nil {
		if err = n.run(ctx, n.drainHook()); err != nil {
			err = fmt.Errorf("the drain hook failed: %w", err)
		}
	}
	if err != nil && errors.Is(context.Cause(ctx), executor.ErrSuperseded) {
		return executor.ErrSuperseded
	}
	return err
}

// drainHook gives the host's hook, if it has one, with the pool's timeout in place of its own.
func (n *node) drainHook() *settings.Command {
	hook := n.settings.Hooks.Drain
	if hook == nil || n.poolDrain.Timeout == nil {
		return hook
	}
	return &settings.Command{Command: hook.Command, Timeout: n.poolDrain.Timeout.Duration}
}

func (n *node) Undrain(ctx context.Context) error {
	if err := n.run(ctx, n.settings.Hooks.Undrain); err != nil {
		return fmt.Errorf("the undrain hook failed: %w", err)
	}
	if n.inner == nil {
		return nil
	}
	return n.inner.Undrain(ctx)
}

func (n *node) run(ctx context.Context, c *settings.Command) error {
	if c == nil {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	err := n.engine.System.Run(limited, c.Command...)
	if err != nil && ctx.Err() == nil && limited.Err() != nil {
		return fmt.Errorf("%s did not end within %s", c.Command[0], c.Timeout)
	}
	return err
}
