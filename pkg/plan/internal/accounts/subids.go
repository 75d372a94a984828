package accounts

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// ensureSubordinateIDs gives each new user a range in /etc/subuid or /etc/subgid, as
// useradd does, and takes that of a removed user away. kind is "UID" or "GID".
// Rootless containers need these ranges.
func (a *Accounts) ensureSubordinateIDs(kind string) (*accountFile, error) {
	s, name := a.state, "sub"+strings.ToLower(kind)
	e := model.FindEntry(s.To, "/etc/"+name)
	if s.After.Stat("/etc/"+name).Type != model.File || e != nil && (e.Type != config.File || e.Content != nil) {
		// Like useradd, we never make the file. A config that gives all of it decides the ranges.
		return nil, nil
	}
	f, err := openAccountFile(s, name, 0o644)
	if err != nil {
		return nil, err
	}
	taken := maps.Clone(f.used)
	for _, lines := range f.Original {
		maps.Copy(taken, model.IDsIn(name, lines))
	}
	appended := a.appendedText(e)
	maps.Copy(taken, model.IDsIn(name, appended))
	for user := range f.madeBefore {
		if a.passwd.find(user) != "" {
			f.add(user, "")
		}
	}
	for _, u := range s.To.Users {
		switch {
		case u.Absent && a.passwd.OnHost[u.Name] != "":
			f.remove(u.Name)
		case a.created[u.Name] && f.Get(u.Name) == "" && a.getsSubordinateIDs(&u) && !strings.Contains("\n"+appended, "\n"+u.Name+":"):
			if err := a.addRange(f, kind, u.Name, taken); err != nil {
				return nil, err
			}
		}
	}
	return f, nil
}

// getsSubordinateIDs reports whether a user is an ordinary one, on a host that keeps the ranges in files.
func (a *Accounts) getsSubordinateIDs(u *config.User) bool {
	for _, line := range a.state.After.Directives("/etc/nsswitch.conf") {
		if source, ok := strings.CutPrefix(line, "subid:"); ok && !strings.HasPrefix(cmp.Or(strings.TrimSpace(source), "files"), "files") {
			return false
		}
	}
	uid, _ := number(a.passwd.find(u.Name), fieldID)
	return !u.System && a.setting("UID_MIN", 1000) <= uid && uid <= a.setting("UID_MAX", 60000)
}

// addRange gives a user the range that it had before, or else the lowest that is free.
func (a *Accounts) addRange(f *accountFile, kind, user string, taken map[int]model.IDOwner) error {
	low, high := a.setting("SUB_"+kind+"_MIN", 100_000), a.setting("SUB_"+kind+"_MAX", 600_100_000)
	first, count := low, a.setting("SUB_"+kind+"_COUNT", 65536)
	if count <= 0 {
		return nil
	}
	starts, others := slices.Sorted(maps.Keys(taken)), maps.Clone(taken)
	maps.DeleteFunc(others, func(_ int, owner model.IDOwner) bool { return owner.Name == user })
	if i := slices.IndexFunc(starts, func(start int) bool { return taken[start].Name == user }); i >= 0 {
		first = starts[i]
	}
	for _, start := range starts {
		if other, ok := others[start]; ok && start < first+count {
			first = max(first, start+other.Count)
		}
	}
	if first+count-1 > high {
		return fmt.Errorf("cannot create %s: no %d subordinate %ss are free from %d to %d", user, count, kind, low, high)
	}
	taken[first] = model.IDOwner{Name: user, Count: count}
	f.add(user, user+":"+strconv.Itoa(first)+":"+strconv.Itoa(count))
	return nil
}

// appendedText gives what an entry, which may be nil, appends to its file.
func (a *Accounts) appendedText(e *config.Entry) string {
	var text []byte
	for i := 0; e != nil && i < len(e.Append); i++ {
		if e.Append[i].Digest != "" {
			part, err := a.state.ReadContent(e.Append[i])
			a.state.Host.Fail(err)
			text = append(text, part...)
		}
	}
	return string(text)
}
