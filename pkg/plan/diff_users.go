package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
)

// readDefaults gives the settings that useradd would go by.
func readDefaults(v *view) map[string]string {
	defaults := map[string]string{}
	for _, file := range [...]string{"/usr/etc/login.defs", "/etc/login.defs", "/etc/default/useradd"} {
		text, _ := v.Read(file)
		for line := range strings.Lines(string(text)) {
			if words := strings.Fields(strings.Replace(line, "=", " ", 1)); len(words) >= 2 {
				defaults[words[0]] = strings.Trim(words[1], `"`)
			}
		}
	}
	return defaults
}

func (a *accounts) setting(key string, fallback int) int {
	if n, err := strconv.ParseInt(a.defaults[key], 0, 32); err == nil {
		return int(n)
	}
	return fallback
}

// idPool hands out the IDs of one account file.
type idPool struct {
	a    *accounts
	kind string // "UID" or "GID"
	used map[int]string
}

// take gives a free ID: preferred if it can, and else the one that useradd would pick.
func (p *idPool) take(name string, system bool, preferred int) (int, error) {
	low, high := p.a.setting(p.kind+"_MIN", 1000), p.a.setting(p.kind+"_MAX", 60000)
	if system {
		low, high = p.a.setting("SYS_"+p.kind+"_MIN", 101), p.a.setting("SYS_"+p.kind+"_MAX", low-1)
	}
	if p.a.d.Facts.Imagined {
		return imaginedID(name), nil
	}
	id, step := low, 1
	if system {
		id, step = high, -1
	}
	start := id
	for used := range p.used {
		if low <= used && used <= high && (used-id)*step >= 0 {
			id = used + step
		}
	}
	if low <= preferred && preferred <= high && cmp.Or(p.used[preferred], name) == name {
		id = preferred
	} else if id < low || id > high {
		for id = start; p.used[id] != ""; {
			id += step
		}
	}
	if id < low || id > high {
		return 0, fmt.Errorf("cannot create %s: no %s is free from %d to %d", name, p.kind, low, high)
	}
	p.used[id] = name
	return id, nil
}

// lay makes the tables as the config declares them.
func (a *accounts) lay() error {
	to := a.d.To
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
		if err := a.layGroup(&to.Groups[i], gids); err != nil {
			return err
		}
	}
	for i := range to.Users {
		if err := a.layUser(&to.Users[i], uids, gids); err != nil {
			return err
		}
	}
	// Memberships come last, since a group may be a later user's own.
	for _, u := range to.Users {
		if err := a.layMemberships(&u); err != nil {
			return err
		}
		a.userLines[u.Name], a.groupLines[u.Name] = a.passwd.find(u.Name), a.group.find(u.Name)
	}
	for _, g := range to.Groups {
		a.groupLines[g.Name] = a.group.find(g.Name)
	}
	return a.checkResult()
}

// reserveHomes keeps a new user from getting the IDs of a home that an earlier one left.
func (a *accounts) reserveHomes(uids, gids *idPool) {
	if !slices.ContainsFunc(a.d.To.Users, func(u config.User) bool {
		return !u.Absent && a.passwd.find(u.Name) == "" && a.passwd.spare[u.Name] == ""
	}) {
		return
	}
	homes := a.d.before.Real(a.defaultHome(""))
	for _, name := range a.d.host.list(homes) {
		if home := a.d.host.stat(child(homes, name)); home.Type == Directory && home.UID != a.d.owner.UID {
			uids.used[home.UID], gids.used[home.GID] = cmp.Or(uids.used[home.UID], name), cmp.Or(gids.used[home.GID], name)
		}
	}
}

func (a *accounts) defaultHome(name string) string {
	return path.Join("/", cmp.Or(a.defaults["HOME"], "/home"), name)
}

func hashOrNone(hash *string) string { return cmp.Or(*hash, noPassword) }

func (a *accounts) layGroup(g *config.Group, gids *idPool) error {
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
		for _, user := range a.passwd.all() {
			if old != gid && field(a.passwd.get(user), fieldGID) == old {
				a.passwd.setField(user, fieldGID, gid)
			}
		}
	}
	if g.PasswordHash != nil {
		if a.gshadow.get(g.Name) == "" {
			a.gshadow.add(g.Name, g.Name+":*::"+field(a.group.find(g.Name), fieldMembers))
		}
		a.gshadow.setField(g.Name, fieldPassword, hashOrNone(g.PasswordHash))
	}
	return nil
}

func (a *accounts) addGroup(name string, declared *int, system bool, preferred int, gids *idPool) error {
	gid, had := number(a.group.spare[name], fieldID)
	if declared != nil {
		gid = *declared
	} else if !had {
		var err error
		if gid, err = gids.take(name, system, preferred); err != nil {
			return err
		}
	}
	a.group.add(name, fmt.Sprintf("%s:x:%d:", name, gid))
	if a.gshadow.have.Type == File && a.gshadow.get(name) == "" {
		a.gshadow.add(name, name+":*::")
	}
	return nil
}

func (a *accounts) layUser(u *config.User, uids, gids *idPool) error {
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
		if a.shadow.get(u.Name) == "" {
			a.shadow.add(u.Name, shadowLine(u.Name))
		}
		a.shadow.setField(u.Name, fieldPassword, hashOrNone(u.PasswordHash))
		a.passwd.setField(u.Name, fieldPassword, "x")
	}
	return nil
}

// shadowLine has no date of the last change, which turns password aging off.
func shadowLine(name string) string { return name + ":" + noPassword + ":::::::" }

func (a *accounts) addUser(u *config.User, uids, gids *idPool) error {
	name, home, spare := u.Name, a.defaultHome(u.Name), a.passwd.spare[u.Name]
	uid, had := number(spare, fieldID)
	a.created[name] = !had
	var left Node
	if !had {
		// A home that was left behind goes back to the user of its name.
		if left = a.d.before.Stat(cmp.Or(u.Home, home)); left.UID == a.d.owner.UID {
			left = Node{}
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
			if uid == 0 || cmp.Or(gids.used[uid], name) == name && !had && left.Type == Absent && !a.d.Facts.Imagined {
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
		a.passwd.set(name, withField(a.passwd.get(name), fieldGID, strconv.Itoa(gid)))
	}
	if u.UID != nil {
		// The ID stays when the config no longer says it, since files have it.
		a.passwd.set(name, withField(a.passwd.get(name), fieldID, strconv.Itoa(uid)))
	}
	if a.shadow.get(name) == "" {
		a.shadow.add(name, shadowLine(name))
	}
	return nil
}

// removeUser does what userdel does, but leaves the home.
func (a *accounts) removeUser(name string) {
	gid := field(a.passwd.get(name), fieldGID)
	a.passwd.remove(name)
	a.shadow.remove(name)
	for _, t := range [...]*table{a.group, a.gshadow} {
		for _, group := range t.all() {
			t.setMember(group, name, false)
		}
	}
	own := a.group.get(name)
	if own != "" && field(own, fieldID) == gid && len(members(own)) == 0 && a.primaryOf(gid) == "" && findGroup(a.d.To, name) == nil {
		a.group.remove(name)
		a.gshadow.remove(name)
	}
}

// primaryOf gives a user whose primary group has an ID, or "".
func (a *accounts) primaryOf(gid string) string {
	for _, user := range a.passwd.all() {
		if field(a.passwd.get(user), fieldGID) == gid {
			return user
		}
	}
	return ""
}

// groupNamed gives the name of a group that is given by name or by ID, or "".
func (a *accounts) groupNamed(group string) string {
	if a.group.find(group) != "" {
		return group
	}
	if gid, err := strconv.Atoi(group); err == nil {
		if name := a.group.usedIDs()[gid]; a.group.find(name) != "" {
			return name
		}
	}
	if a.d.Facts.Imagined {
		a.group.add(group, fmt.Sprintf("%s:x:%d:", group, imaginedID(group)))
		return group
	}
	return ""
}

func (a *accounts) layMemberships(u *config.User) error {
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
			a.d.warn("user %s does not join group %q: the host has no such group, and the config declares none", u.Name, named)
		} else {
			a.group.setMember(group, u.Name, true)
			a.gshadow.setMember(group, u.Name, true)
		}
	}
	return nil
}

// checkResult refuses what useradd and its kin refuse, and what would lock a user out.
func (a *accounts) checkResult() error {
	for _, t := range [...]*table{a.passwd, a.group} {
		if err := t.checkUnique(); err != nil {
			return err
		}
	}
	for _, name := range a.passwd.keys {
		old, line := a.passwd.onHost[name], a.passwd.get(name)
		uid, ok := number(old, fieldID)
		if !ok || line == "" || field(old, fieldID) == field(line, fieldID) {
			continue
		}
		if home := a.d.before.Stat(field(line, fieldHome)); home.Type != Directory || home.UID != uid {
			continue
		}
		if u := findUser(a.d.To, name); u != nil && u.UID != nil {
			return fmt.Errorf("cannot change the UID of user %s from %d to %d: the files in its home have the old one; run usermod --uid first", name, uid, *u.UID)
		}
		a.passwd.set(name, withField(line, fieldID, field(old, fieldID)))
		a.userLines[name] = a.passwd.get(name)
	}
	for _, name := range a.group.keys {
		old := a.group.onHost[name]
		if old == "" || a.group.find(name) != "" {
			continue
		}
		user := a.primaryOf(field(old, fieldID))
		if g := findGroup(a.d.To, name); user != "" && g != nil {
			return fmt.Errorf("cannot remove group %s: it is the primary group of user %s", name, user)
		} else if user != "" {
			a.d.warn("group %s stays: it is the primary group of user %s", name, user)
			a.group.set(name, a.group.spare[name])
			a.gshadow.set(name, a.gshadow.spare[name])
		}
	}
	return nil
}

// checkUnique refuses to give an account an ID that another has.
func (t *table) checkUnique() error {
	byID := map[string][]string{}
	for _, name := range slices.Concat(t.all(), sortedKeys(t.vendor)) {
		id := field(t.find(name), fieldID)
		byID[id] = append(byID[id], name)
	}
	for _, name := range t.keys {
		id := field(t.get(name), fieldID)
		if id == "" || id == field(cmp.Or(t.onHost[name], t.vendor[name]), fieldID) {
			continue
		}
		for _, other := range byID[id] {
			if other != name {
				return fmt.Errorf("cannot give %s the ID %s in %s: %s has it", name, id, t.path, other)
			}
		}
	}
	return nil
}
