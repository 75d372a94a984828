package accounts

import (
	"cmp"
	"fmt"
	"path"

	"github.com/mcagent/mcagent/pkg/plan/internal/desired"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// ensureHomes makes the home of each user that is new or whose home moves. A
// home is never ours, so it stays when the user goes.
func (a *Accounts) ensureHomes() error {
	for _, u := range a.state.To.Users {
		line, old := a.passwd.find(u.Name), a.passwd.before(u.Name)
		user, ok := loginOf(line)
		if !ok || u.NoCreateHome || field(line, fieldHome) == field(old, fieldHome) {
			continue
		}
		if old == "" {
			if err := a.checkHomeOwner(user); err != nil {
				return err
			}
		}
		if err := a.ensureHome(user, true); err != nil {
			return err
		}
	}
	return nil
}

// checkHomeOwner refuses to give a new user a home that has another's UID, as one
// that was left behind may. A home of root's, one that two users share, and one
// whose owner the config declares are taken to be meant.
func (a *Accounts) checkHomeOwner(user login) error {
	s := a.state
	home := s.Before.Stat(user.home)
	if s.Facts.Imagined || s.Facts.IgnoreOwners || home.Type != model.Directory || home.UID == user.uid || home.UID == s.Root.UID {
		return nil
	}
	if e := model.FindEntry(s.To, user.home); e != nil && (e.User.Name != "" || e.User.ID != nil) {
		return nil
	}
	owner := fmt.Sprint("UID ", home.UID)
	for _, name := range a.passwd.Keys() {
		if other, ok := loginOf(a.passwd.Get(name)); ok && other.uid == home.UID {
			if other.home == user.home {
				return nil
			}
			owner = "user " + name
		}
	}
	// A user that is only repaired must not block other changes.
	old := model.FindUser(s.From, user.name)
	return a.refuseIf(old == nil || old.Absent, "the home of the new user %s, %s, belongs to %s; move it away, declare another home_dir, or declare a free uid and run chown -R with it first", user.name, user.home, owner)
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
		copyTree(s, a.skeleton(), home, user)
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

func (a *Accounts) skeleton() string {
	return a.state.After.Real(cmp.Or(a.defaults["SKEL"], "/etc/skel"))
}
