package accounts

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// readVendor gives the accounts that an image keeps under /usr: Fedora CoreOS
// has them in /usr/lib, and Flatcar in /usr/share/baselayout.
func readVendor(v *hostview.View, file string) map[string]string {
	var all []byte
	for _, dir := range model.VendorAccountDirs {
		text, _ := v.Read(dir + "/" + file)
		all = slices.Concat(all, text, []byte("\n"))
	}
	return model.Accounts.Records(all)
}

// askDirectory gives the entry that a directory, such as LDAP, has for a name or
// an ID. The name service also answers from the host's files, and those entries are left out.
func (a *Accounts) askDirectory(file, key string) string {
	lookup := a.state.Facts.Accounts.Lookup
	if lookup == nil {
		return ""
	}
	line, err := lookup(file, key)
	if a.state.Host.Fail(err); line == "" {
		return ""
	}
	local, _ := a.state.Before.Read("/etc/" + file)
	if model.Accounts.Records(local)[field(line, 0)] != "" {
		return ""
	}
	// Some directories hand out the hash, which we have no use for.
	return withField(line, fieldPassword, "x")
}

// directoryEntry is askDirectory for a name, which getent would take for an ID if it were a number.
func (a *Accounts) directoryEntry(file, name string) string {
	if _, err := strconv.Atoi(name); err == nil {
		return ""
	}
	return a.askDirectory(file, name)
}

// resolve gives an account's line from the files, or else from the directory. A
// directory that is down answers that it has no such account, so the ledger keeps
// its last answer. Otherwise an outage would make a local account of that name.
func (a *Accounts) resolve(f *accountFile, name string) string {
	if line := f.find(name); line != "" || f.OnHost[name] != "" {
		return line
	}
	s := a.state
	line := cmp.Or(a.directoryEntry(f.name, name), s.Facts.Ledger.Directory[f.name][name])
	if line == "" {
		return ""
	}
	if s.Ledger.Directory == nil {
		s.Ledger.Directory = map[string]map[string]string{}
	}
	f.directory[name], s.Ledger.Directory[f.name] = line, f.directory
	return line
}

// checkDirectoryUser refuses to change what only the directory can.
func (a *Accounts) checkDirectoryUser(u *config.User) error {
	line := a.passwd.directory[u.Name]
	var differs string
	switch {
	case u.PasswordHash != nil:
		differs = "password"
	case u.UID != nil && strconv.Itoa(*u.UID) != field(line, fieldID):
		differs = "UID"
	case u.PrimaryGroup != "" && field(a.group.find(a.groupNamed(u.PrimaryGroup)), fieldID) != field(line, fieldGID):
		differs = "primary group"
	case u.Gecos != nil && *u.Gecos != field(line, fieldGecos):
		differs = "gecos"
	case u.Home != "" && u.Home != field(line, fieldHome):
		differs = "home"
	case u.Shell != "" && u.Shell != field(line, fieldShell):
		differs = "shell"
	default:
		return nil
	}
	return a.refuseIf(a.userRedeclared(u.Name), "cannot set the %s of user %s: the account is in the host's directory (NSS), not in /etc/passwd", differs, u.Name)
}

// checkDirectoryGroup is checkDirectoryUser for a group.
func (a *Accounts) checkDirectoryGroup(g *config.Group) error {
	if g.PasswordHash == nil && (g.GID == nil || strconv.Itoa(*g.GID) == field(a.group.directory[g.Name], fieldID)) {
		return nil
	}
	return a.refuseIf(a.groupRedeclared(g.Name), "cannot change group %s: it is in the host's directory (NSS), not in /etc/group", g.Name)
}

// checkRemovable refuses to remove an account that is not in /etc, where alone we could.
func (a *Accounts) checkRemovable(f *accountFile, kind, name string) error {
	if f.OnHost[name] != "" || f.vendor[name] == "" && a.directoryEntry(f.name, name) == "" {
		return nil
	}
	return fmt.Errorf("cannot remove %s %s: it comes from the OS image or the host's directory (NSS), not from %s", kind, name, f.Real)
}

// checkFreeInDirectory refuses to give an account an ID that one in the directory has.
func (a *Accounts) checkFreeInDirectory(f *accountFile) error {
	for _, name := range f.EditedKeys {
		id := field(f.Get(name), fieldID)
		if id == "" || id == "0" || id == field(f.before(name), fieldID) {
			continue
		}
		if other := field(a.askDirectory(f.name, id), 0); other != "" && other != name {
			return fmt.Errorf("cannot give %s the ID %s in %s: %s has it in the host's directory (NSS)", name, id, f.Real, other)
		}
	}
	return nil
}

// directoryGroupsOf names the groups that the directory puts a user in.
func (a *Accounts) directoryGroupsOf(user login) (names []string) {
	lookup := a.state.Facts.Accounts.Lookup
	if lookup == nil {
		return nil
	}
	// The answer is the name and then each GID. A name service that cannot list groups has none.
	line, _ := lookup("initgroups", user.name)
	for _, gid := range append(strings.Fields(strings.TrimPrefix(line, user.name)), strconv.Itoa(user.gid)) {
		if name := field(a.askDirectory(groupFile, gid), 0); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// resolveOld gives the line of a user that either config declares.
func (a *Accounts) resolveOld(name string) string {
	return cmp.Or(a.passwd.find(name), a.state.Facts.Ledger.Directory[passwdFile][name])
}
