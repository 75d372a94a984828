package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// These calls do not use go-systemd's login1 package. It cannot list inhibitors or
// reach the bus under another root, and its Reboot drops the error.
const (
	logindName    = "org.freedesktop.login1"
	logindManager = logindName + ".Manager"

	// logindTimeout allows for logind to be started. A mere look at it gets less
	// time, since an update may have broken the bus.
	logindTimeout     = 25 * time.Second
	logindLookTimeout = 2 * time.Second
)

// InhibitedError comes from CheckInhibitors and Reboot while a reboot must wait.
// Its text names what it waits for.
type InhibitedError struct{ Reason string }

func (e *InhibitedError) Error() string { return e.Reason }

// inhibitor is an element of logind's answer to ListInhibitors.
type inhibitor struct {
	What, Who, Why, Mode string
	UID, PID             uint32
}

// blockedBy returns an *InhibitedError if any of the inhibitors blocks a shutdown.
// logind itself waits for those of mode delay, and block-weak is not meant for root.
func blockedBy(inhibitors []inhibitor) error {
	var holders []string
	for _, i := range inhibitors {
		if i.Mode == "block" && slices.Contains(strings.Split(i.What, ":"), "shutdown") {
			// Who defaults to a command line, whose arguments may be secret.
			program, _, _ := strings.Cut(i.Who, " ")
			holders = append(holders, fmt.Sprintf("%q (process %d, for %q)", program, i.PID, i.Why))
		}
	}
	if len(holders) == 0 {
		return nil
	}
	slices.Sort(holders)
	return &InhibitedError{"the end of the shutdown inhibitor of " + strings.Join(holders, " and ")}
}

// CheckInhibitors returns an *InhibitedError while a program blocks a shutdown,
// and no other error. logind before version 257 would let root reboot regardless.
func (sys *System) CheckInhibitors(ctx context.Context) error {
	inhibitors, _ := sys.inhibitors(ctx) // A host with no logind has none.
	return blockedBy(inhibitors)
}

func (sys *System) inhibitors(ctx context.Context) (all []inhibitor, err error) {
	err = sys.withLogind(ctx, logindTimeout, func(logind dbus.BusObject) error {
		return logind.Call(logindManager+".ListInhibitors", 0).Store(&all)
	})
	return all, err
}

// Reboot asks for an orderly reboot, and returns at once. It asks logind, which
// first gives each holder of a delay inhibitor, such as the kubelet, its time.
// Where logind does not answer, it asks systemd.
func (sys *System) Reboot(ctx context.Context) error {
	inhibitors, err := sys.inhibitors(ctx)
	if err != nil {
		return sys.rebootBySystemd(ctx)
	}
	if err := blockedBy(inhibitors); err != nil {
		return err
	}
	err = sys.withLogind(ctx, logindTimeout, func(logind dbus.BusObject) error {
		const interactive = false
		return logind.Call(logindManager+".Reboot", 0, interactive).Err
	})
	refusal, answered := errors.AsType[dbus.Error](err)
	switch {
	case err == nil || sys.preparingForShutdown(ctx):
		return nil
	case !answered || refusal.Name == "org.freedesktop.DBus.Error.NoReply":
		return sys.rebootBySystemd(ctx)
	case refusal.Name == logindName+".OperationInProgress":
		return &InhibitedError{"the end of a sleep or shutdown that logind has begun"}
	}
	// A newer logind refuses for an inhibitor that was taken just now.
	if err := sys.CheckInhibitors(ctx); err != nil {
		return err
	}
	return fmt.Errorf("logind refuses: %w", err)
}

func (sys *System) rebootBySystemd(ctx context.Context) error {
	return sys.ask(ctx, func(ctx context.Context, conn *systemd.Conn) error {
		_, err := conn.StartUnitContext(ctx, "reboot.target", "replace-irreversibly", nil)
		return err
	})
}

// preparingForShutdown reports whether logind has announced a shutdown. systemd
// learns of it only when the delay inhibitors are gone, which may take minutes.
func (sys *System) preparingForShutdown(ctx context.Context) (preparing bool) {
	// logind makes this directory for the first inhibitor of a boot.
	if !sys.root.Exists("/run/systemd/inhibit") {
		return false
	}
	err := sys.withLogind(ctx, logindLookTimeout, func(logind dbus.BusObject) error {
		return logind.Call("org.freedesktop.DBus.Properties.Get", dbus.FlagNoAutoStart, logindManager, "PreparingForShutdown").Store(&preparing)
	})
	return err == nil && preparing
}

// withLogind connects to the system bus for one request. The connection closes
// after the timeout, which fails a call that is still waiting.
func (sys *System) withLogind(ctx context.Context, timeout time.Duration, do func(dbus.BusObject) error) error {
	if !sys.root.Live() {
		return errOffline
	}
	socket, err := sys.root.Path("/run/dbus/system_bus_socket")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := dbus.Connect("unix:path="+dbus.EscapeBusAddressValue(socket),
		dbus.WithContext(ctx), dbus.WithAuth(dbus.AuthExternal(strconv.Itoa(os.Geteuid()))))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	return do(conn.Object(logindName, "/org/freedesktop/login1"))
}
