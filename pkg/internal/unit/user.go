package unit

import (
	"path"
	"strings"
)

// UserConfigDir holds the administrator's units for all users.
const UserConfigDir = "/etc/systemd/user"

// ForUser gives the name that plans use for a unit of a user's own manager, such as "alice/sync.service".
func ForUser(user, name string) string { return user + "/" + name }

// IsForUser reports whether a name is from ForUser.
func IsForUser(name string) bool { return strings.Contains(name, "/") }

// CutUser undoes ForUser. The user is empty for a system unit.
func CutUser(qualified string) (user, name string) {
	if user, name, found := strings.Cut(qualified, "/"); found {
		return user, name
	}
	return "", qualified
}

// NewUserCatalog gives the units of the manager of the user who has a home. It
// leaves out what is made at run time, such as the output of generators.
func NewUserCatalog(fs FS, home string) *Catalog {
	c := NewCatalog(fs)
	c.forUser, c.dirs = true, []string{
		path.Join(home, ".config/systemd/user.control"),
		path.Join(home, ".config/systemd/user"),
		UserConfigDir,
		"/run/systemd/user",
		path.Join(home, ".local/share/systemd/user"),
		"/usr/local/share/systemd/user",
		"/usr/share/systemd/user",
		"/usr/local/lib/systemd/user",
		"/usr/lib/systemd/user",
	}
	return c
}

// OfUserPath is OfPath for the units of users' managers.
func OfUserPath(file string) (name string, role Role) {
	const dir = "/systemd/user/"
	i := strings.LastIndex(file, dir)
	if i < 0 {
		return "", NoRole
	}
	return OfPath(path.Join(ConfigDir, file[i+len(dir):]))
}
