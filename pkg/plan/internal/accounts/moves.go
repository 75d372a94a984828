package accounts

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/desired"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// maxSearched bounds the search for the files that have an ID.
const maxSearched = 300_000

// checkMoves looks at each change of a UID, a GID or a home, which would part an
// account from its files. What we put there ourselves goes along. Anything else
// could not be moved back in a rollback, so a declared change is then refused,
// and a value that the config merely ceases to declare stays.
func (a *Accounts) checkMoves() error {
	for _, name := range slices.Clone(a.group.EditedKeys) {
		if err := a.checkNewGID(name); err != nil {
			return err
		}
	}
	for _, name := range slices.Clone(a.passwd.EditedKeys) {
		if old, existed := loginOf(a.passwd.before(name)); existed && a.passwd.Get(name) != "" {
			if err := cmp.Or(a.checkNewUID(old), a.checkNewHome(old), a.regroupHome(old)); err != nil {
				return err
			}
		}
	}
	return nil
}

// keep leaves a field of an account as the host has it.
func (f *accountFile) keep(name string, i int) {
	f.Set(name, withField(f.Get(name), i, field(f.before(name), i)))
}

func (a *Accounts) checkNewUID(old login) error {
	s := a.state
	user, _ := loginOf(a.passwd.find(old.name))
	if user.uid == old.uid {
		return nil
	}
	left := ""
	if home := s.Before.Stat(user.home); home.Type == model.Directory && home.UID == old.uid {
		left = "the files in its home have the old one"
	} else if a.userRedeclared(old.name) {
		left = a.searchHost(func(_ string, n model.Node) bool { return n.UID == old.uid })
	}
	if left != "" && declaresID(s.To, passwdFile, old.name, user.uid) {
		return fmt.Errorf("cannot change the UID of user %s from %d to %d: %s; run usermod --uid first", old.name, old.uid, user.uid, left)
	} else if left != "" {
		a.passwd.keep(old.name, fieldID)
	}
	return nil
}

func (a *Accounts) checkNewGID(name string) error {
	old, existed := number(a.group.before(name), fieldID)
	gid, stays := number(a.group.Get(name), fieldID)
	if !existed || !stays || old == gid || !a.groupRedeclared(name) {
		return nil
	}
	var users []string
	goAlong := map[string]bool{}
	for _, user := range a.passwd.Keys() {
		was, _ := loginOf(a.passwd.before(user))
		if is, _ := loginOf(a.passwd.Get(user)); was.gid == old && is.gid == gid {
			users = append(users, user)
			ours, _ := a.withOldGroup(was)
			maps.Copy(goAlong, ours)
		}
	}
	left := a.searchHost(func(file string, n model.Node) bool { return n.GID == old && !goAlong[file] })
	if left != "" && declaresID(a.state.To, groupFile, name, gid) {
		return fmt.Errorf("cannot change the GID of group %s from %d to %d: %s; run groupmod --gid and chgrp first", name, old, gid, left)
	} else if left != "" {
		a.group.keep(name, fieldID)
		for _, user := range users {
			a.passwd.keep(user, fieldGID)
		}
	}
	return nil
}

// searchHost looks for a path that has an old ID and is not ours. It says why the
// ID cannot change, or gives "". What it may not read counts as not there.
func (a *Accounts) searchHost(hasOldID func(string, model.Node) bool) string {
	s := a.state
	if s.Facts.Imagined || s.Facts.IgnoreOwners {
		return ""
	}
	skipped := []string{"/proc", "/sys", "/dev", "/run", "/ostree", "/sysroot", s.Before.Real(desired.StateDir)}
	seen := 0
	for dirs := []string{"/"}; len(dirs) > 0; dirs = dirs[1:] {
		names, _ := s.Facts.Tree.List(dirs[0])
		if seen += len(names); seen > maxSearched {
			return "the host has too many files to tell that none has the old one"
		}
		for _, name := range names {
			file := path.Join(dirs[0], name)
			node, _ := s.Facts.Tree.Stat(file)
			if node.Type != model.Absent && hasOldID(file, node) && !a.followsConfig(file) {
				return file + " has the old one"
			}
			if node.Type == model.Directory && !slices.Contains(skipped, file) {
				dirs = append(dirs, file)
			}
		}
	}
	return ""
}

// oldEntry gives what the old config declared at a real path, or nil.
func (a *Accounts) oldEntry(file string) *config.Entry {
	return model.FindEntry(a.state.From, cmp.Or(a.state.Facts.Ledger.Paths[file].Name, file))
}

// isWhollyOurs reports whether the old config gave all of a file or a link, so that the new one decides what becomes of it.
func (a *Accounts) isWhollyOurs(file string) bool {
	e := a.oldEntry(file)
	return e != nil && (e.Content != nil || e.Type == config.Symlink)
}

// followsConfig reports whether a path gets its owner from the config.
func (a *Accounts) followsConfig(file string) bool {
	e := a.oldEntry(file)
	return a.isWhollyOurs(file) || e != nil && e.User.Name+e.Group.Name != ""
}

func (a *Accounts) checkNewHome(old login) error {
	s := a.state
	user, _ := loginOf(a.passwd.find(old.name))
	from, to := s.Before.Real(old.home), s.After.Real(user.home)
	if from == to || !a.userRedeclared(old.name) || !a.ownsHome(old) {
		return nil
	}
	left := a.leftBehind(old, "/", to)
	if u := model.FindUser(s.To, old.name); left != "" && u != nil && u.Home != "" {
		return fmt.Errorf("cannot change the home of user %s to %s: %s would be left behind; run usermod --move-home --home %[2]s %[1]s first", old.name, user.home, left)
	} else if left != "" {
		a.passwd.keep(old.name, fieldHome)
		s.Warn("the home of user %s stays at %s, since it holds %s", old.name, old.home, left)
	}
	return nil
}

// ownsHome is false for a system account whose home is a directory such as / or /bin.
func (a *Accounts) ownsHome(user login) bool {
	home := a.state.Before.Stat(user.home)
	return user.home != "/" && home.Type == model.Directory && (home.UID == user.uid || a.state.Facts.IgnoreOwners)
}

// leftBehind gives a file of the user's own, below dir in its home, that the new home does not have.
func (a *Accounts) leftBehind(user login, dir, newHome string) string {
	s := a.state
	home := s.Before.Real(user.home)
	for _, name := range s.Host.List(path.Join(home, dir)) {
		inHome := path.Join(dir, name)
		switch file := path.Join(home, inHome); {
		case file == newHome:
		case s.Host.Stat(file).Type == model.Directory:
			if left := a.leftBehind(user, inHome, newHome); left != "" {
				return left
			}
		case a.isWhollyOurs(file) || a.isFromSkeleton(file, inHome) || a.holdsOnlyOurKeys(user.name, file):
		case !desired.SameBody(s.Host.Inspect(file), s.Host.Inspect(path.Join(newHome, inHome))):
			return file
		}
	}
	return ""
}

// isFromSkeleton reports whether a file in a home is still a copy of that in /etc/skel.
func (a *Accounts) isFromSkeleton(file, inHome string) bool {
	s := a.state
	source := s.Host.Inspect(path.Join(a.skeleton(), inHome))
	return source.Type != model.Absent && desired.SameBody(source, s.Host.Inspect(file))
}

func (a *Accounts) holdsOnlyOurKeys(user, file string) bool {
	s := a.state
	if _, ours := s.Facts.Ledger.Keys[user][file]; !ours {
		return false
	}
	text, _ := s.Before.Read(file)
	keys, declared := model.AuthorizedKeys.Records(text), declaredKeys(model.FindUser(s.From, user))
	maps.DeleteFunc(keys, func(id, _ string) bool { return declared[id] != "" })
	return len(keys) == 0
}

// regroupHome gives a home the user's new primary group, as usermod --gid does.
func (a *Accounts) regroupHome(old login) error {
	s := a.state
	user, _ := loginOf(a.passwd.find(old.name))
	if user.gid == old.gid || s.Facts.IgnoreOwners || s.Before.Real(old.home) != s.After.Real(user.home) {
		return nil
	}
	ours, other := a.withOldGroup(old)
	if other != "" {
		if u := model.FindUser(s.To, old.name); u != nil && u.PrimaryGroup != "" && a.userRedeclared(old.name) {
			return fmt.Errorf("cannot change the primary group of user %s: %s has the old one; run usermod --gid %s %[1]s first", old.name, other, u.PrimaryGroup)
		}
		return nil
	}
	if !a.userRedeclared(old.name) && !a.groupRedeclared(a.group.usedIDs()[user.gid]) {
		// A repair of drift changes the account alone.
		return nil
	}
	for _, file := range slices.Sorted(maps.Keys(ours)) {
		if _, holdsKeys := s.Facts.Ledger.Keys[old.name][file]; !holdsKeys && s.Lookup(file) == nil {
			p := s.Path(file)
			node := p.Want
			node.GID = user.gid
			s.Set(p, node)
		}
	}
	return nil
}

// withOldGroup lists the directories, skeleton files and key files in a home that
// have the user's old primary group. It stops at the first other file that has it.
func (a *Accounts) withOldGroup(user login) (ours map[string]bool, other string) {
	s := a.state
	home, ours := s.Before.Real(user.home), map[string]bool{}
	for queue := []string{"/"}; len(queue) > 0 && a.ownsHome(user); queue = queue[1:] {
		file := path.Join(home, queue[0])
		_, holdsKeys := s.Facts.Ledger.Keys[user.name][file]
		switch node := s.Host.Stat(file); {
		case node.GID != user.gid || a.followsConfig(file):
		case node.Type == model.Directory || holdsKeys || a.isFromSkeleton(file, queue[0]):
			ours[file] = true
		default:
			return ours, file
		}
		for _, name := range s.Host.List(file) {
			queue = append(queue, path.Join(queue[0], name))
		}
	}
	return ours, ""
}
