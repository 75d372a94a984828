package actions

import (
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// accountFiles holds the lines of a host's passwd and group files, split into fields.
type accountFiles struct{ users, groups [][]string }

func readAccounts(h *hostState) accountFiles {
	read := func(file string) (lines [][]string) {
		text, _ := h.Read(file)
		for line := range strings.Lines(string(text)) {
			if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) >= 4 {
				lines = append(lines, fields)
			}
		}
		return lines
	}
	return accountFiles{read("/etc/passwd"), read("/etc/group")}
}

// findAccount gives the line that has a name or an ID, or nil.
func findAccount(lines [][]string, key string) []string {
	if i := slices.IndexFunc(lines, func(line []string) bool { return line[0] == key || line[2] == key }); i >= 0 {
		return lines[i]
	}
	return nil
}

// credentials are the IDs that systemd gives a service's processes when it starts them.
// An account that the files lack has an empty ID.
type credentials struct{ user, uid, gid, groups string }

func (f accountFiles) credentialsOf(u *unit.Unit) credentials {
	gidOf := func(group string) string {
		if line := findAccount(f.groups, unit.Expand(group, u.Name)); line != nil {
			return line[2]
		}
		return ""
	}
	c := credentials{user: unit.Expand(u.Value("Service", "User"), u.Name)}
	if line := findAccount(f.users, c.user); c.user != "" && line != nil {
		c.user, c.uid, c.gid = line[0], line[2], line[3]
	}
	if group := u.Value("Service", "Group"); group != "" {
		c.gid = gidOf(group)
	}
	groups := []string{c.gid}
	for _, group := range u.Words("Service", "SupplementaryGroups") {
		groups = append(groups, gidOf(group))
	}
	c.groups = strings.Join(model.SortedSet(groups, f.gidsOf(c.user)), ",")
	return c
}

// gidsOf lists the groups that have a user as a member.
func (f accountFiles) gidsOf(user string) (gids []string) {
	for _, line := range f.groups {
		if user != "" && slices.Contains(strings.Split(line[3], ","), user) {
			gids = append(gids, line[2])
		}
	}
	return gids
}

// credentialsOfUser are those that a daemon takes when it switches to a user by itself.
func (f accountFiles) credentialsOfUser(user string) credentials {
	c := credentials{user: user, groups: strings.Join(model.SortedSet(f.gidsOf(user)), ",")}
	if line := findAccount(f.users, user); line != nil {
		c.uid, c.gid = line[2], line[3]
	}
	return c
}

// changedUsers names the users that stay, and get other IDs or groups. A member of a
// group need not be in the files: it may come from the OS image or from a directory.
func changedUsers(old, next accountFiles) []string {
	var names []string
	for _, line := range changedLines(old.users, next.users) {
		names = append(names, line[0])
	}
	for _, line := range changedLines(old.groups, next.groups) {
		names = append(names, strings.Split(line[3], ",")...)
	}
	return slices.DeleteFunc(model.SortedSet(names), func(user string) bool {
		before, after := old.credentialsOfUser(user), next.credentialsOfUser(user)
		return before == after || (before.uid == "") != (after.uid == "")
	})
}

// changedLines gives the lines that only one of two files has.
func changedLines(old, next [][]string) [][]string {
	balance := map[string]int{}
	for _, line := range old {
		balance[strings.Join(line, ":")]--
	}
	for _, line := range next {
		balance[strings.Join(line, ":")]++
	}
	return slices.DeleteFunc(slices.Concat(old, next), func(line []string) bool { return balance[strings.Join(line, ":")] == 0 })
}

// coverCredentials treats a service as changed if some changes give it another
// UID, GID or groups, since a process keeps those that it started with.
func (p *Planner) coverCredentials(changes []policy.Change) {
	var causes []*ruleContext
	for _, c := range changes {
		if (c.Kind == policy.KindUser || c.Kind == policy.KindGroup) && !c.Inert() {
			if r := p.match(c, subjectOf(c)); r.rule.FollowUnits {
				causes = append(causes, r)
			}
		}
	}
	if len(causes) == 0 {
		return
	}
	v := p.units
	old, next := readAccounts(v.old), readAccounts(v.next)
	coverService := func(name, user string) {
		// If the user's own line is as it was, the cause is a group, and those sort first.
		own := slices.IndexFunc(causes, func(r *ruleContext) bool { return r.change.Kind == policy.KindUser && r.change.Name == user })
		p.coverUnit(name, causes[max(0, own)], "which changes the IDs or groups of "+name)
	}
	// A daemon that starts as root may switch to a user that its unit does not name.
	for _, user := range changedUsers(old, next) {
		for _, name := range p.facts.Accounts.Services(user) {
			if u := v.next.load(name); u.Exists() && next.credentialsOf(u).user != user {
				coverService(name, user)
			}
		}
	}
	for _, name := range model.SortedSet(v.allRunning(), v.failed()) {
		if unit.Type(name) != "service" {
			continue
		}
		before, after := old.credentialsOf(v.next.load(name)), next.credentialsOf(v.next.load(name))
		gone, created := before.uid != "" && after.uid == "", before.uid == "" && after.uid != ""
		// The processes of a removed user run on until the commit, so a rollback finds them as they were.
		if before == after || gone || created && (!v.live || p.undoes != nil) {
			continue
		}
		if slices.Contains(sessionUnits, unit.Prefix(name)) && unit.Instance(name) != "" {
			p.Warn("the open sessions of " + after.user + " keep their IDs and groups until they end")
			continue
		}
		coverService(name, after.user)
	}
}
