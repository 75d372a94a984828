package plan

import (
	"cmp"
	"fmt"
	"path"
)

// login is what a line of passwd says of a user.
type login struct {
	name, home string
	uid, gid   int
}

func loginOf(line string) (login, bool) {
	uid, ok := number(line, fieldID)
	gid, _ := number(line, fieldGID)
	return login{name: field(line, 0), home: path.Clean("/" + field(line, fieldHome)), uid: uid, gid: gid}, ok
}

// layHomes makes the home of each new user, and of each whose home moves or is
// needed for keys. A home is never ours, so it is never taken back.
func (a *accounts) layHomes() error {
	for _, u := range a.d.To.Users {
		line, old := a.passwd.find(u.Name), cmp.Or(a.passwd.onHost[u.Name], a.passwd.vendor[u.Name])
		user, ok := loginOf(line)
		if !ok || u.NoCreateHome || field(line, fieldHome) == field(old, fieldHome) {
			continue
		}
		if err := a.layHome(user, true); err != nil {
			return err
		}
	}
	return nil
}

func (a *accounts) layHome(user login, skeleton bool) error {
	d := a.d
	home, err := d.follow(user.home)
	if err != nil {
		return fmt.Errorf("cannot make the home of user %s: %w", user.name, err)
	}
	if d.after.at(home).Type != Absent {
		return nil
	}
	if state, _ := d.wayToState(); within(home, state) {
		return &UnreconcilableError{Field: "user " + user.name, Reason: "its home is in mcagent's state directory, " + stateDir}
	}
	mode := a.setting("HOME_MODE", 0o777&^a.setting("UMASK", 0o022))
	d.put(d.item(home), Node{Type: Directory, Mode: uint32(mode) & 0o7777, UID: user.uid, GID: user.gid})
	if skeleton {
		d.copyTree(d.after.Real(cmp.Or(a.defaults["SKEL"], "/etc/skel")), home, user)
	}
	return nil
}

// copyTree copies the host's own files, as they were before any config, for a user.
func (d *differ) copyTree(from, to string, user login) {
	for _, name := range d.after.names(from) {
		source, target := child(from, name), child(to, name)
		node := d.host.inspect(source)
		if it := d.items[source]; it != nil {
			node = it.want
		}
		if node.Type == Special || d.after.at(target).Type != Absent || within(to, source) {
			continue
		}
		d.put(d.item(target), Node{Type: node.Type, Content: node.Content, Target: node.Target, Mode: node.Mode, UID: user.uid, GID: user.gid})
		if node.Type == Directory {
			d.copyTree(source, target, user)
		}
	}
}
