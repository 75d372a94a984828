package system

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/internal/unit"
)

// errNoManager means that a user has no manager running, and so no unit either.
var errNoManager = errors.New("the user's systemd manager does not run")

// withManagerOf connects to the manager of a unit, which may be a user's as in
// [unit.ForUser], and gives do the name that the unit has there.
func (sys *System) withManagerOf(ctx context.Context, qualified string, do func(conn *systemd.Conn, name string) error) error {
	user, name := unit.CutUser(qualified)
	named := func(conn *systemd.Conn) error { return do(conn, name) }
	if user == "" {
		return sys.withSystemd(ctx, named)
	}
	return sys.withUserManager(ctx, user, named)
}

func (sys *System) withUserManager(ctx context.Context, user string, do func(*systemd.Conn) error) error {
	if !sys.root.Live() {
		return errOffline
	}
	uid, err := sys.UserID(ctx, user)
	if err != nil {
		return err
	}
	conn, err := systemd.NewConnection(func() (*dbus.Conn, error) { return sys.dialUser(ctx, uid) })
	if err != nil {
		return err
	}
	defer conn.Close()
	return do(conn)
}

// UserID gives a user's UID, from the host's files or else its name service.
func (sys *System) UserID(ctx context.Context, user string) (int, error) {
	const uidField = 2
	lines, _ := sys.root.ReadFile("/etc/passwd") // The name service reads it too.
	if !strings.Contains("\n"+string(lines), "\n"+user+":") {
		lines, _ = sys.Output(ctx, "getent", "passwd", "--", user) // It fails for an unknown name.
	}
	for line := range strings.Lines(string(lines)) {
		if fields := strings.Split(line, ":"); len(fields) > uidField && fields[0] == user {
			return strconv.Atoi(fields[uidField])
		}
	}
	return 0, fmt.Errorf("cannot find user %s, so %w", user, errNoManager)
}

// dialUser uses the manager's own socket, which admits root and needs no session bus.
func (sys *System) dialUser(ctx context.Context, uid int) (*dbus.Conn, error) {
	full, err := sys.root.Path(fmt.Sprintf("/run/user/%d/systemd/private", uid))
	if err != nil {
		return nil, err
	}
	socket, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: full})
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ECONNREFUSED) {
		return nil, errNoManager
	} else if err != nil {
		return nil, err
	}
	// The user controls the path, and could lead it to the system's manager.
	if err := checkPeer(socket, uid); err != nil {
		_ = socket.Close()
		return nil, err
	}
	conn, err := dbus.NewConn(socket, dbus.WithContext(ctx))
	if err == nil {
		err = conn.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))})
	}
	if err == nil {
		err = pingUntilAnswered(ctx, conn)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return conn, nil
}

func checkPeer(socket *net.UnixConn, uid int) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	if failure := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }); failure != nil {
		return failure
	}
	if err == nil && int(peer.Uid) != uid {
		err = fmt.Errorf("the manager's socket of UID %d is served by UID %d", uid, peer.Uid)
	}
	return err
}

// ReloadUserManager is DaemonReload for a user's manager. One that does not run needs none.
func (sys *System) ReloadUserManager(ctx context.Context, user string) error {
	return ignoreNoManager(sys.withUserManager(ctx, user, func(conn *systemd.Conn) error { return conn.ReloadContext(ctx) }))
}

func ignoreNoManager(err error) error {
	if errors.Is(err, errNoManager) {
		return nil
	}
	return err
}

// UserUnits lists the units of a user's manager that run, and those that have failed or are in a crash loop.
func (sys *System) UserUnits(ctx context.Context, user string) (active, failed []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	err = sys.withUserManager(ctx, user, func(conn *systemd.Conn) error {
		units, err := conn.ListUnitsContext(ctx)
		for _, u := range units {
			if (UnitStatus{Active: u.ActiveState}).Running() {
				active = append(active, u.Name)
			}
			if u.ActiveState == "failed" || awaitsRestart(u.SubState) {
				failed = append(failed, u.Name)
			}
		}
		return err
	})
	slices.Sort(active)
	slices.Sort(failed)
	return active, failed, ignoreNoManager(err)
}

// JournalCommand gives the command that shows a unit's log, for a message.
func JournalCommand(qualified string) string {
	if user, name := unit.CutUser(qualified); user != "" {
		return "journalctl _SYSTEMD_USER_UNIT=" + name + " + USER_UNIT=" + name
	}
	return "journalctl -u " + qualified
}
