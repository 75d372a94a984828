package derive

import (
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/plan/internal/quadlets"
	"github.com/mcagent/mcagent/pkg/policy"
)

const lingerDir = "/var/lib/systemd/linger"

// User is an account that may run a systemd manager of its own.
type User struct {
	// UID is empty on an imagined host, which may give any.
	Name, UID, Home string
}

// Manager names the system unit that runs the user's manager.
func (u User) Manager() string { return "user@" + u.UID + ".service" }

// Lingers reports whether a host runs the user's manager from boot, with no login.
func (u User) Lingers(v *hostview.View) bool { return v.Exists(path.Join(lingerDir, u.Name)) }

// deriveUserUnit is deriveUnit for each user whose manager reads a file.
func deriveUserUnit(c *Context) {
	name, role := unit.OfUserPath(c.Name)
	if role == unit.NoRole {
		c.reboot("it belongs to no one unit")
		return
	}
	for _, user := range c.UsersOfFile() {
		if own := c.Units.OfUser(user); own != nil {
			own.Units.Update([]string{name}, false)
		}
	}
}

// deriveUserQuadlet is deriveQuadlet for each user whose manager reads a file.
func deriveUserQuadlet(c *Context) {
	for _, user := range c.UsersOfFile() {
		if own := c.Units.OfUser(user); own != nil {
			deriveQuadlet(own)
		} else {
			refuseIdleRecreation(c, user)
		}
	}
}

// deriveLinger tells logind of a file that comes or goes, since it reads them only when it starts.
func deriveLinger(c *Context) {
	user, known := c.findUser(c.Next, path.Base(c.Name))
	was, is := c.Old.Exists(c.Name), c.Next.Exists(c.Name)
	switch {
	case was == is || !c.Installed("loginctl"):
	case c.Live && !c.Units.Runs("systemd-logind.service"):
		c.WarnOfChange("logind does not run, and reads it when it starts")
	case !known && is && !c.Undo:
		c.WarnOfChange("the host has no such user, so it has no effect")
	case !known:
		// The processes of a user that is removed are ended anyway.
	case !is:
		c.loginctl("disable-linger", user)
	default:
		c.loginctl("enable-linger", user)
		if user.UID != "" {
			c.Ask(model.Action{Type: policy.Start, Unit: user.Manager()}, "")
		}
	}
}

// loginctl runs as a unit. logind looks up its caller's cgroup, and fails for one
// outside its own tree, such as that of a command which has entered a container.
func (c *Context) loginctl(verb string, user User) {
	c.run("systemd-run", "--quiet", "--wait", "--collect", "--", "loginctl", verb, "--", user.Name)
}

// HomeOf gives the home that holds a user's own unit or quadlet, or "" for any other file.
func HomeOf(file string) string {
	for _, dir := range [...]string{"/.config/systemd/user/", "/.local/share/systemd/user/", "/.config/containers/systemd/"} {
		if home, _, found := strings.Cut(file, dir); found {
			return home
		}
	}
	return ""
}

// UsersOfFile gives the users whose managers may read the changed unit or quadlet.
func (c *Context) UsersOfFile() (users []User) {
	home := HomeOf(c.Name)
	uid, _, _ := strings.Cut(strings.TrimPrefix(c.Name, quadlets.UsersDir+"/"), "/")
	var keys []string
	switch {
	case home != "":
		return c.usersOfHome(home)
	case uid != "" && strings.Trim(uid, "0123456789") == "":
		keys = []string{uid}
	default:
		keys = slices.Concat(c.Units.UserManagers(), c.Old.List(lingerDir), c.Next.List(lingerDir))
		if c.Imagined && len(keys) == 0 {
			keys = []string{"USER"}
			c.Assume("USER stands for each user whose manager runs")
		}
	}
	for _, key := range keys {
		for _, v := range [...]*hostview.View{c.Next, c.Old} {
			if user, known := c.findUser(v, key); known {
				users = model.AppendNew(users, user)
				break
			}
		}
	}
	return users
}

func (c *Context) usersOfHome(home string) (users []User) {
	for _, v := range [...]*hostview.View{c.Next, c.Old} {
		for _, user := range c.localUsers(v) {
			if v.TryReal(user.Home) == v.TryReal(home) {
				users = append(users, user)
			}
		}
		if len(users) > 0 {
			return users
		}
	}
	// The users of a directory service are in no file.
	if user, known := c.findUser(c.Next, path.Base(home)); known && (c.Imagined || c.Next.TryReal(user.Home) == c.Next.TryReal(home)) {
		user.Home = home
		return []User{user}
	}
	return nil
}

// findUser looks a name or a UID up. An imagined host is taken to have every user.
func (c *Context) findUser(v *hostview.View, key string) (User, bool) {
	isIt := func(u User) bool { return u.Name == key || u.UID == key }
	if users := c.localUsers(v); slices.ContainsFunc(users, isIt) {
		return users[slices.IndexFunc(users, isIt)], true
	}
	switch {
	case c.Imagined && strings.Trim(key, "0123456789") == "":
		return User{Name: key, UID: key, Home: "/home/" + key}, true
	case c.Imagined:
		return User{Name: key, Home: "/home/" + key}, true
	case c.LookupAccount == nil || slices.ContainsFunc(c.localUsers(c.current()), isIt):
		// The name service still has a local user that the change removes.
		return User{}, false
	}
	line, err := c.LookupAccount("passwd", key)
	if err != nil {
		c.Refuse("cannot look up its user: " + err.Error())
	}
	return c.userOf(line)
}

func (c *Context) localUsers(v *hostview.View) (users []User) {
	for _, line := range v.Directives("/etc/passwd") {
		if user, ok := c.userOf(line); ok {
			users = append(users, user)
		}
	}
	return users
}

// userOf reads a line of passwd.
func (c *Context) userOf(line string) (User, bool) {
	const nameField, uidField, homeField = 0, 2, 5
	// The planner makes up the IDs of an imagined host from this one on.
	const firstImaginedID = "100000"
	fields := strings.Split(line, ":")
	if len(fields) <= homeField {
		return User{}, false
	}
	user := User{Name: fields[nameField], UID: fields[uidField], Home: fields[homeField]}
	if c.Imagined && len(user.UID) == len(firstImaginedID) {
		user.UID = ""
	}
	return user, true
}
