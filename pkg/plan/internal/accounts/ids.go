package accounts

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/desired"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// IDs looks owners up in the account files, as they are and as they will be.
// Each file is read when it is first needed, so a declared one counts.
func (a *Accounts) IDs() (before, after desired.IDs) {
	s := a.state
	return desired.IDs{User: a.lookup(s.Before, passwdFile, nil), Group: a.lookup(s.Before, groupFile, nil)},
		desired.IDs{User: a.lookup(s.After, passwdFile, a.userLines), Group: a.lookup(s.After, groupFile, a.groupLines)}
}

// lookup finds IDs in the declared lines, and else in one of a view's account files.
func (a *Accounts) lookup(v *hostview.View, file string, declared map[string]string) func(string) (int, bool) {
	read := sync.OnceValue(func() map[string]string {
		local, _ := v.Read("/etc/" + file)
		vendor, _ := v.Read("/usr/lib/" + file)
		return model.Accounts.Records(slices.Concat(local, []byte("\n"), vendor))
	})
	return func(name string) (int, bool) {
		id, ok := number(declared[name], fieldID)
		if !ok {
			id, ok = number(read()[name], fieldID)
		}
		if !ok && a.state.Facts.Imagined {
			return imaginedID(name), true
		}
		return id, ok
	}
}

// imaginedID stands for the ID of an account that an imagined host is assumed to have.
func imaginedID(name string) int {
	h := fnv.New32a()
	_, _ = io.WriteString(h, name) // A hash takes every write.
	return 100_000 + int(h.Sum32()%900_000)
}

// readDefaults gives the settings that useradd would go by.
func readDefaults(v *hostview.View) map[string]string {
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

// setting gives a number from login.defs or useradd's defaults.
func (a *Accounts) setting(key string, fallback int) int {
	if n, err := strconv.ParseInt(a.defaults[key], 0, 32); err == nil {
		return int(n)
	}
	return fallback
}

// idPool hands out the IDs of one account file.
type idPool struct {
	a    *Accounts
	kind string // "UID" or "GID"
	used map[int]string
}

// take gives a free ID: preferred if it can, and else the one that useradd would pick.
func (p *idPool) take(name string, system bool, preferred int) (int, error) {
	low, high := p.a.setting(p.kind+"_MIN", 1000), p.a.setting(p.kind+"_MAX", 60000)
	if system {
		low, high = p.a.setting("SYS_"+p.kind+"_MIN", 101), p.a.setting("SYS_"+p.kind+"_MAX", low-1)
	}
	if p.a.state.Facts.Imagined {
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

// reserveHomes keeps a new user from getting the IDs of a home that an earlier one left.
func (a *Accounts) reserveHomes(uids, gids *idPool) {
	if !slices.ContainsFunc(a.state.To.Users, func(u config.User) bool {
		return !u.Absent && a.passwd.find(u.Name) == "" && a.passwd.madeBefore[u.Name] == ""
	}) {
		return
	}
	homes := a.state.Before.Real(a.defaultHome(""))
	for _, name := range a.state.Host.List(homes) {
		if home := a.state.Host.Stat(path.Join(homes, name)); home.Type == model.Directory && home.UID != a.state.Root.UID {
			uids.used[home.UID], gids.used[home.GID] = cmp.Or(uids.used[home.UID], name), cmp.Or(gids.used[home.GID], name)
		}
	}
}
