package plan

import (
	"slices"
	"strings"
)

const auditdConf = "/etc/audit/auditd.conf"

func (s *side) auditsLocally() bool {
	return !slices.ContainsFunc(s.directives(auditdConf), func(line string) bool { return strings.EqualFold(line, "local_events = no") })
}

func (s *side) auditRules() []string {
	return s.directives(s.inForce([]string{"/etc/audit/rules.d"}, ".rules")...)
}

func (s *side) locksAudit() bool {
	return slices.ContainsFunc(s.auditRules(), func(line string) bool { return line == "-e 2" || line == "-e2" })
}

func (c *cause) auditLocked() bool {
	switch {
	case c.undoes != nil && c.old.locksAudit():
		return true
	case c.facts.AuditLocked != nil:
		return c.facts.AuditLocked()
	case c.origin().old.locksAudit():
		return true
	case c.facts.Imagined:
		c.assumptions.add("only the config locks the audit rules")
	}
	return false
}

func (c *cause) deriveAudit() {
	if c.change.Name == auditdConf || within(c.change.Name, "/etc/audit/plugins.d") {
		if !c.unreadable() && c.old.auditsLocally() != c.next.auditsLocally() {
			c.reboot("auditd reads local_events only when it starts")
		}
		return
	}
	if c.unreadable() || !c.installed("augenrules") {
		return
	}
	next := c.next.auditRules()
	switch {
	case slices.Equal(c.old.auditRules(), next):
	case c.auditLocked():
		c.reboot("the audit rules are locked")
	case c.readerRuns("auditd.service") || c.comesUpAtBoot("audit-rules.service"):
		if !slices.Contains(next, "-D") {
			// Without this, the dropped rules stay and the kept ones are refused as repeats.
			c.run("auditctl", "-D")
		}
		c.run("augenrules", "--load")
	}
}
