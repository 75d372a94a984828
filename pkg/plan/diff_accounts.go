package plan

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/policy"
)

// accounts is the host's users and groups, as the config leaves them. Its tables
// are nil if neither config has a user or a group.
type accounts struct {
	d                              *differ
	passwd, shadow, group, gshadow *table
	defaults                       map[string]string
	// created has the users that the host does not have yet.
	created map[string]bool
	// userLines and groupLines are the declared accounts' lines, even where drift is left.
	userLines, groupLines map[string]string
}

func (a *accounts) tables() []*table {
	return slices.DeleteFunc([]*table{a.passwd, a.shadow, a.group, a.gshadow}, func(t *table) bool { return t == nil })
}

// diffAccounts takes our holds off the account files, and lays the config's users and groups over them.
func (d *differ) diffAccounts() (*accounts, error) {
	a := &accounts{d: d, created: map[string]bool{}, userLines: map[string]string{}, groupLines: map[string]string{}}
	if len(d.To.Users)+len(d.To.Groups)+len(d.From.Users)+len(d.From.Groups)+len(d.Facts.Ledger.Accounts) == 0 {
		return a, nil
	}
	if err := cmp.Or(checkAccounts(d.To), a.open()); err != nil {
		return nil, err
	}
	if err := a.lay(); err != nil {
		return nil, err
	}
	a.report()
	for _, t := range a.tables() {
		for _, name := range t.keys {
			if t.sameLine(t.first[name], t.edited[name]) {
				t.edited[name] = t.first[name]
			}
		}
		if e := findEntry(d.To, "/etc/"+t.name); e != nil && (e.Type != config.File || e.Content != nil) && len(t.holds) > 0 {
			return nil, &UnreconcilableError{Field: e.Path, Reason: "the config declares both the whole file and accounts in it"}
		}
		if findEntry(d.To, "/etc/"+t.name) != nil {
			d.item(t.path)
		}
		if d.flush(t.sheet); len(t.holds) > 0 {
			if d.ledger.Accounts == nil {
				d.ledger.Accounts = map[string]map[string]LineClaim{}
			}
			d.ledger.Accounts[t.name] = t.holds
			t.holdsOurs = true
		}
	}
	return a, a.layHomes()
}

func (a *accounts) open() error {
	for _, file := range [...]struct {
		table **table
		name  string
		mode  uint32
	}{{&a.passwd, passwdFile, 0o644}, {&a.shadow, shadowFile, 0o600}, {&a.group, groupFile, 0o644}, {&a.gshadow, gshadowFile, 0o600}} {
		s, err := a.d.sheet("/etc/"+file.name, Accounts, Node{Type: File, Mode: file.mode})
		if err != nil {
			return err
		}
		t := &table{sheet: s, name: file.name, holds: map[string]LineClaim{}, spare: map[string]string{}}
		if file.name == passwdFile || file.name == groupFile {
			text, _ := a.d.after.Read("/usr/lib/" + file.name)
			t.vendor = Accounts.records(text)
		}
		t.lift(a.d.Facts.Ledger.Accounts[file.name])
		// No host has an empty passwd or group, so one that ends up empty was of our making.
		s.made = t.vendor != nil && len(t.spare) > 0
		*file.table = t
	}
	a.shadow.made = a.passwd.made && len(a.passwd.all()) == 0
	a.defaults = readDefaults(a.d.after)
	return nil
}

// newIDs looks owners up in the files as they will be.
func (a *accounts) newIDs() *ids {
	or := func(lines map[string]string, find func(string) (int, bool)) func(string) (int, bool) {
		return func(name string) (int, bool) {
			if id, ok := number(lines[name], fieldID); ok {
				return id, true
			}
			return find(name)
		}
	}
	x := newIDs(a.d, a.d.after)
	x.users, x.groups = or(a.userLines, x.users), or(a.groupLines, x.groups)
	return x
}

// checkAccounts refuses what would break the line that it is written into.
func checkAccounts(c *config.Resolved) error {
	check := func(kind, name string, fields map[string]*string) error {
		if name == "" || strings.ContainsAny(name, ":,/ \t\r\n\x00") || strings.ContainsAny(name[:1], "+-#") || strings.Trim(name, ".") == "" {
			return &UnreconcilableError{Field: fmt.Sprintf("%s %q", kind, name), Reason: "it is not a valid name"}
		}
		for _, key := range sortedKeys(fields) {
			if value := fields[key]; value != nil && strings.ContainsAny(*value, ":\r\n\x00") {
				return &UnreconcilableError{Field: kind + " " + name, Reason: "its " + key + " has a colon or a line break"}
			}
		}
		return nil
	}
	for _, u := range c.Users {
		if err := check("user", u.Name, map[string]*string{"passwordHash": u.PasswordHash, "gecos": u.Gecos, "homeDir": &u.Home, "shell": &u.Shell}); err != nil {
			return err
		}
		if u.Home != "" && u.Home[0] != '/' {
			return &UnreconcilableError{Field: "user " + u.Name, Reason: "its homeDir is not an absolute path"}
		}
		if u.Absent && u.Name == "root" {
			return &UnreconcilableError{Field: "user root", Reason: "a host cannot do without it"}
		}
	}
	for _, g := range c.Groups {
		if err := check("group", g.Name, map[string]*string{"passwordHash": g.PasswordHash}); err != nil {
			return err
		}
	}
	return nil
}

// lineDiff is how one account's lines differ from the host's.
type lineDiff struct {
	details, paths []string
	// undo takes the difference back.
	undo []func()
}

func (l *lineDiff) add(t *table, undo func(), details ...string) {
	l.undo, l.paths = append(l.undo, undo), append(l.paths, t.path)
	for _, detail := range details {
		if !slices.Contains(l.details, detail) {
			l.details = append(l.details, detail)
		}
	}
}

// report names the changes of users and groups, and takes back the drift that is to stay.
func (a *accounts) report() {
	users, groups := a.lineDiffs()
	d := a.d
	for _, name := range sortedKeys(users) {
		old, u := findUser(d.From, name), findUser(d.To, name)
		c := policy.Change{Kind: policy.KindUser, Name: name, Op: opOf(old != nil, u != nil)}
		if old == nil && u == nil {
			c.Op = policy.Modify
		}
		// A user that is there only for its keys is told by their change.
		moved := !reflect.DeepEqual(accountOf(old), accountOf(u))
		a.reportOne(c, users[name], a.passwd, moved, old == nil || u == nil || moved, old != nil && old.Absent || u != nil && u.Absent)
	}
	for _, name := range sortedKeys(groups) {
		old, g := findGroup(d.From, name), findGroup(d.To, name)
		c := policy.Change{Kind: policy.KindGroup, Name: name, Op: opOf(old != nil, g != nil)}
		moved := !reflect.DeepEqual(old, g)
		a.reportOne(c, groups[name], a.group, moved, moved, old != nil && old.Absent || g != nil && g.Absent)
	}
}

// accountOf gives what a user declares apart from keys, or nil if that is nothing.
func accountOf(u *config.User) *config.User {
	if u == nil {
		return nil
	}
	account := *u
	account.SSHKeys, account.Groups = nil, slices.Compact(slices.Sorted(slices.Values(u.Groups)))
	if len(u.SSHKeys) > 0 && reflect.DeepEqual(account, config.User{Name: u.Name}) {
		return nil
	}
	return &account
}

func (a *accounts) reportOne(c policy.Change, diff *lineDiff, t *table, moved, redeclared, absent bool) {
	there, stays := cmp.Or(t.onHost[c.Name], t.vendor[c.Name]) != "", t.find(c.Name) != ""
	switch {
	case len(diff.undo) == 0 && !moved:
		return
	case len(diff.undo) == 0 && (!a.d.Facts.Imagined || !absent):
		c.Effect = inertEffect(c.Op)
	case !redeclared && reflect.DeepEqual(a.d.From.Groups, a.d.To.Groups):
		c.Effect = policy.Repair
	case c.Op == policy.Remove && (stays || absent):
		c.Effect = policy.Restore
	case !stays:
		c.Effect = policy.Delete
	case !there:
		c.Effect = policy.Create
	case c.Op == policy.Add:
		c.Effect = policy.Replace
	default:
		c.Effect = policy.Update
	}
	if c.Paths = slices.Compact(slices.Sorted(slices.Values(diff.paths))); there && stays {
		c.Details = diff.details
	} else if stays && c.Effect == policy.Repair {
		c.Details = []string{"missing"}
	}
	if a.d.leaves(c) {
		for _, undo := range slices.Backward(diff.undo) {
			undo()
		}
		return
	}
	a.d.changes = append(a.d.changes, c)
	if c.Kind == policy.KindUser && a.created[c.Name] && a.d.Facts.Imagined {
		a.d.warn("user %s is created, unless the host has it", c.Name)
	} else if c.Kind == policy.KindUser && a.created[c.Name] {
		a.d.warn("user %s is created: the host does not have it", c.Name)
	}
}

// lineDiffs sorts each edited line to a user or to a group. Membership belongs to
// the user, and so does a group of the user's name that no config declares.
func (a *accounts) lineDiffs() (users, groups map[string]*lineDiff) {
	users, groups = map[string]*lineDiff{}, map[string]*lineDiff{}
	of := func(diffs map[string]*lineDiff, name string) *lineDiff {
		if diffs[name] == nil {
			diffs[name] = &lineDiff{}
		}
		return diffs[name]
	}
	for _, u := range slices.Concat(a.d.From.Users, a.d.To.Users) {
		of(users, u.Name)
	}
	for _, g := range slices.Concat(a.d.From.Groups, a.d.To.Groups) {
		of(groups, g.Name)
	}
	declared := maps.Clone(users)
	for _, t := range a.tables() {
		for _, name := range t.keys {
			old, line := t.onHost[name], t.get(name)
			if t.sameLine(old, line) {
				continue
			}
			if t == a.passwd || t == a.shadow {
				of(users, name).add(t, func() { t.set(name, old) }, t.fieldDetails(old, line)...)
				continue
			}
			for _, user := range slices.Concat(members(old), members(line)) {
				if was, is := slices.Contains(members(old), user), slices.Contains(members(line), user); was != is && declared[user] != nil {
					verb := map[bool]string{true: "join ", false: "leave "}[is]
					users[user].add(t, func() { t.set(name, withMember(t.get(name), user, was)) }, verb+name)
				}
			}
			owner := cmp.Or(groups[name], declared[name])
			if details := t.fieldDetails(old, line); owner != nil && (len(details) > 0 || old == "" || line == "") {
				owner.add(t, func() { t.set(name, withMembersOf(old, t.get(name))) }, details...)
			}
		}
	}
	return users, groups
}

func withMembersOf(line, other string) string {
	if line == "" || other == "" {
		return line
	}
	return withField(line, fieldMembers, field(other, fieldMembers))
}

// fieldDetails names the fields that differ. It never shows a password.
func (t *table) fieldDetails(old, line string) []string {
	var details []string
	if old == "" || line == "" {
		old, line = cmp.Or(old, t.vendor[field(line, 0)]), cmp.Or(line, t.vendor[field(old, 0)])
	}
	if field(old, fieldPassword) != field(line, fieldPassword) {
		details = append(details, "password")
	}
	names := map[string][]string{
		passwdFile: {fieldID: "uid", fieldGID: "gid", fieldGecos: "gecos", fieldHome: "home", fieldShell: "shell"},
		groupFile:  {fieldID: "gid"},
	}[t.name]
	for i, name := range names {
		if name != "" && field(old, i) != field(line, i) {
			details = append(details, name+" "+transition(field(old, i), field(line, i), `""`))
		}
	}
	return details
}
