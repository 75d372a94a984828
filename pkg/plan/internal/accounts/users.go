package accounts

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/desired"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// ensureAll edits the account files to be as the config declares.
func (a *Accounts) ensureAll() error {
	to := a.state.To
	uids, gids := &idPool{a, "UID", a.passwd.usedIDs()}, &idPool{a, "GID", a.group.usedIDs()}
	for _, u := range to.Users {
		if u.UID != nil {
			uids.used[*u.UID] = u.Name
		}
	}
	for _, g := range to.Groups {
		if g.GID != nil {
			gids.used[*g.GID] = g.Name
		}
	}
	a.reserveHomes(uids, gids)
	for i := range to.Groups {
		if err := a.ensureGroup(&to.Groups[i], gids); err != nil {
			return err
		}
	}
	for i := range to.Users {
		if err := a.ensureUser(&to.Users[i], uids, gids); err != nil {
			return err
		}
	}
	// Memberships come last, since a group may be a later user's own.
	for _, u := range to.Users {
		if err := a.ensureMemberships(&u); err != nil {
			return err
		}
		a.userLines[u.Name], a.groupLines[u.Name] = a.passwd.find(u.Name), a.group.find(u.Name)
	}
	for _, g := range to.Groups {
		a.groupLines[g.Name] = a.group.find(g.Name)
	}
	return a.checkResult()
}

func (a *Accounts) defaultHome(name string) string {
	return path.Join("/", cmp.Or(a.defaults["HOME"], "/home"), name)
}

func hashOrNone(hash *string) string { return cmp.Or(*hash, noPassword) }

func (a *Accounts) ensureGroup(g *config.Group, gids *idPool) error {
	if g.Absent {
		a.group.remove(g.Name)
		a.gshadow.remove(g.Name)
		return nil
	}
	if a.group.find(g.Name) == "" {
		if err := a.addGroup(g.Name, g.GID, g.System, -1, gids); err != nil {
			return err
		}
	}
	if g.GID != nil {
		old, gid := field(a.group.find(g.Name), fieldID), strconv.Itoa(*g.GID)
		a.group.setField(g.Name, fieldID, gid)
		// As with groupmod, those whose primary group it is go along.
		for _, user := range a.passwd.Keys() {
			if old != gid && field(a.passwd.Get(user), fieldGID) == old {
				a.passwd.setField(user, fieldGID, gid)
			}
		}
	}
	if g.PasswordHash != nil {
		if a.gshadow.Get(g.Name) == "" {
			a.gshadow.add(g.Name, g.Name+":*::"+field(a.group.find(g.Name), fieldMembers))
		}
		a.gshadow.setField(g.Name, fieldPassword, hashOrNone(g.PasswordHash))
	}
	return nil
}

// addGroup makes a group with its declared ID, or else the one it had before, or else a free one.
func (a *Accounts) addGroup(name string, declared *int, system bool, preferred int, gids *idPool) error {
	gid, had := number(a.group.madeBefore[name], fieldID)
	if declared != nil {
		gid = *declared
	} else if !had {
		var err error
		if gid, err = gids.take(name, system, preferred); err != nil {
			return err
		}
	}
	a.group.add(name, fmt.Sprintf("%s:x:%d:", name, gid))
	if a.gshadow.Have.Type == model.File && a.gshadow.Get(name) == "" {
		a.gshadow.add(name, name+":*::")
	}
	return nil
}

func (a *Accounts) ensureUser(u *config.User, uids, gids *idPool) error {
	if u.Absent {
		a.removeUser(u.Name)
		return nil
	}
	if a.passwd.find(u.Name) == "" {
		if err := a.addUser(u, uids, gids); err != nil {
			return err
		}
	}
	if u.UID != nil {
		a.passwd.setField(u.Name, fieldID, strconv.Itoa(*u.UID))
	}
	if u.Gecos != nil {
		a.passwd.setField(u.Name, fieldGecos, *u.Gecos)
	}
	if u.Home != "" {
		a.passwd.setField(u.Name, fieldHome, u.Home)
	}
	if u.Shell != "" {
		a.passwd.setField(u.Name, fieldShell, u.Shell)
	}
	if u.PasswordHash != nil {
		if a.shadow.Get(u.Name) == "" {
			a.shadow.add(u.Name, shadowLine(u.Name))
		}
		a.shadow.setField(u.Name, fieldPassword, hashOrNone(u.PasswordHash))
		a.passwd.setField(u.Name, fieldPassword, "x")
	}
	return nil
}

// shadowLine has no date of the last change, which turns password aging off.
func shadowLine(name string) string { return name + ":" + noPassword + ":::::::" }

// addUser does what useradd does to the account files.
func (a *Accounts) addUser(u *config.User, uids, gids *idPool) error {
	name, home, earlier := u.Name, a.defaultHome(u.Name), a.passwd.madeBefore[u.Name]
	uid, had := number(earlier, fieldID)
	a.created[name] = !had
	var left model.Node
	if !had {
		// A home that was left behind goes back to the user of its name.
		if left = a.state.Before.Stat(cmp.Or(u.Home, home)); left.UID == a.state.Root.UID {
			left = model.Node{}
		}
	}
	var err error
	switch {
	case name == "root" && u.UID == nil:
		uid, home = 0, "/root"
	case u.UID != nil:
		uid = *u.UID
	case !had:
		if uid, err = uids.take(name, u.System, left.UID); err != nil {
			return err
		}
	}
	gid := a.setting("GROUP", 100)
	if u.PrimaryGroup == "" && !u.NoUserGroup {
		if a.group.find(name) == "" {
			var declared *int
			if uid == 0 || cmp.Or(gids.used[uid], name) == name && !had && left.Type == model.Absent && !a.state.Facts.Imagined {
				declared, gids.used[uid] = &uid, name
			}
			if err := a.addGroup(name, declared, u.System, left.GID, gids); err != nil {
				return err
			}
		}
		gid, _ = number(a.group.find(name), fieldID)
	}
	a.passwd.add(name, fmt.Sprintf("%s:x:%d:%d::%s:%s", name, uid, gid, home, a.defaults["SHELL"]))
	if had && u.PrimaryGroup == "" {
		a.passwd.Set(name, withField(a.passwd.Get(name), fieldGID, strconv.Itoa(gid)))
	}
	if u.UID != nil {
		// The ID stays when the config no longer says it, since files have it.
		a.passwd.Set(name, withField(a.passwd.Get(name), fieldID, strconv.Itoa(uid)))
	}
	if a.shadow.Get(name) == "" {
		a.shadow.add(name, shadowLine(name))
	}
	return nil
}

// removeUser does what userdel does, but leaves the home.
func (a *Accounts) removeUser(name string) {
	gid := field(a.passwd.Get(name), fieldGID)
	a.passwd.remove(name)
	a.shadow.remove(name)
	for _, f := range [...]*accountFile{a.group, a.gshadow} {
		for _, group := range f.Keys() {
			f.setMember(group, name, false)
		}
	}
	own := a.group.Get(name)
	if own != "" && field(own, fieldID) == gid && len(members(own)) == 0 && a.primaryOf(gid) == "" && model.FindGroup(a.state.To, name) == nil {
		a.group.remove(name)
		a.gshadow.remove(name)
	}
}

// primaryOf gives a user whose primary group has an ID, or "".
func (a *Accounts) primaryOf(gid string) string {
	for _, user := range a.passwd.Keys() {
		if field(a.passwd.Get(user), fieldGID) == gid {
			return user
		}
	}
	return ""
}

// groupNamed gives the name of a group that is given by name or by ID, or "". An
// imagined host is taken to have every group.
func (a *Accounts) groupNamed(group string) string {
	if a.group.find(group) != "" {
		return group
	}
	if gid, err := strconv.Atoi(group); err == nil {
		if name := a.group.usedIDs()[gid]; a.group.find(name) != "" {
			return name
		}
	}
	if a.state.Facts.Imagined {
		a.group.add(group, fmt.Sprintf("%s:x:%d:", group, imaginedID(group)))
		return group
	}
	return ""
}

func (a *Accounts) ensureMemberships(u *config.User) error {
	if u.Absent {
		return nil
	}
	if u.PrimaryGroup != "" {
		group := a.groupNamed(u.PrimaryGroup)
		if group == "" {
			return fmt.Errorf("cannot set the primary group of user %s: the host has no group %q, and the config declares none", u.Name, u.PrimaryGroup)
		}
		a.passwd.setField(u.Name, fieldGID, field(a.group.find(group), fieldID))
	}
	for _, named := range u.Groups {
		if group := a.groupNamed(named); group == "" {
			a.state.Warn("user %s does not join group %q: the host has no such group, and the config declares none", u.Name, named)
		} else {
			a.group.setMember(group, u.Name, true)
			a.gshadow.setMember(group, u.Name, true)
		}
	}
	return nil
}

// groupsOf lists a user's groups, the primary one included.
func (a *Accounts) groupsOf(user login) []string {
	return slices.DeleteFunc(slices.Concat(a.group.Keys(), slices.Sorted(maps.Keys(a.group.vendor))), func(name string) bool {
		gid, _ := number(a.group.find(name), fieldID)
		return gid != user.gid && !slices.Contains(members(a.group.find(name)), user.name)
	})
}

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

// ensureHomes makes the home of each user that is new or whose home moves. A
// home is never ours, so it stays when the user goes.
func (a *Accounts) ensureHomes() error {
	for _, u := range a.state.To.Users {
		line, old := a.passwd.find(u.Name), cmp.Or(a.passwd.OnHost[u.Name], a.passwd.vendor[u.Name])
		user, ok := loginOf(line)
		if !ok || u.NoCreateHome || field(line, fieldHome) == field(old, fieldHome) {
			continue
		}
		if err := a.ensureHome(user, true); err != nil {
			return err
		}
	}
	return nil
}

// ensureHome makes a home that is missing, with a copy of /etc/skel if skeleton is set.
func (a *Accounts) ensureHome(user login, skeleton bool) error {
	s := a.state
	home, err := s.Follow(user.home)
	if err != nil {
		return fmt.Errorf("cannot make the home of user %s: %w", user.name, err)
	}
	if s.After.At(home).Type != model.Absent {
		return nil
	}
	if s.InStateDir(home) {
		return &model.UnreconcilableError{Field: "user " + user.name, Reason: "its home is in mcagent's state directory, " + desired.StateDir}
	}
	mode := a.setting("HOME_MODE", 0o777&^a.setting("UMASK", 0o022))
	s.Set(s.Path(home), model.Node{Type: model.Directory, Mode: uint32(mode) & 0o7777, UID: user.uid, GID: user.gid})
	if skeleton {
		copyTree(s, s.After.Real(cmp.Or(a.defaults["SKEL"], "/etc/skel")), home, user)
	}
	return nil
}

// copyTree copies the host's own files, as they were before any config, for a user.
func copyTree(s *desired.State, from, to string, user login) {
	for _, name := range s.After.ListReal(from) {
		source, target := path.Join(from, name), path.Join(to, name)
		node := s.Host.Inspect(source)
		if p := s.Lookup(source); p != nil {
			node = p.Want
		}
		if node.Type == model.Special || s.After.At(target).Type != model.Absent || hostview.Within(to, source) {
			continue
		}
		s.Set(s.Path(target), model.Node{Type: node.Type, Content: node.Content, Target: node.Target, Mode: node.Mode, UID: user.uid, GID: user.gid})
		if node.Type == model.Directory {
			copyTree(s, source, target, user)
		}
	}
}
