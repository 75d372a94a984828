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
	for _, line := range f.groups {
		if c.user != "" && slices.Contains(strings.Split(line[3], ","), c.user) {
			groups = append(groups, line[2])
		}
	}
	c.groups = strings.Join(model.SortedSet(groups), ",")
	return c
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
	for _, name := range model.SortedSet(v.allRunning(), v.failed()) {
		if unit.Type(name) != "service" {
			continue
		}
		before, after := old.credentialsOf(v.next.load(name)), next.credentialsOf(v.next.load(name))
		gone, created := before.uid != "" && after.uid == "", before.uid == "" && after.uid != ""
		if before == after || gone || created && !v.live {
			continue
		}
		if slices.Contains(sessionUnits, unit.Prefix(name)) && unit.Instance(name) != "" {
			p.Warn("the open sessions of " + after.user + " keep their IDs and groups until they end")
			continue
		}
		// If the user's own line is as it was, the cause is a group, and those sort first.
		own := slices.IndexFunc(causes, func(r *ruleContext) bool { return r.change.Kind == policy.KindUser && r.change.Name == after.user })
		p.coverUnit(name, causes[max(0, own)], "which changes the IDs or groups of "+name)
	}
}
