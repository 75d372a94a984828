package derive

import (
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
)

const auditdConf = "/etc/audit/auditd.conf"

// deriveAudit loads changed audit rules, unless they are locked. The rule itself
// has auditd read its own settings again, which covers all but local_events.
func deriveAudit(c *Context) {
	if c.Name == auditdConf || hostview.Within(c.Name, "/etc/audit/plugins.d") {
		if auditsLocally(c.Old) != auditsLocally(c.Next) {
			c.reboot("auditd reads local_events only when it starts")
		}
		return
	}
	if !c.Installed("augenrules") {
		return
	}
	next := auditRules(c.Next)
	switch {
	case slices.Equal(auditRules(c.Old), next):
	case auditLocked(c):
		c.reboot("the audit rules are locked")
	case c.Units.Runs("auditd.service") || c.Units.StartsAtBoot("audit-rules.service"):
		if !slices.Contains(next, "-D") {
			// Without this, the dropped rules stay and the kept ones are refused as repeats.
			c.run("auditctl", "-D")
		}
		c.run("augenrules", "--load")
	}
}

func auditsLocally(v *hostview.View) bool {
	return !slices.ContainsFunc(v.Directives(auditdConf), func(line string) bool { return strings.EqualFold(line, "local_events = no") })
}

func auditRules(v *hostview.View) []string {
	return v.Directives(v.InForce([]string{"/etc/audit/rules.d"}, ".rules")...)
}

func locksAudit(v *hostview.View) bool {
	return slices.ContainsFunc(auditRules(v), func(line string) bool { return line == "-e 2" || line == "-e2" })
}

// auditLocked reports whether the kernel will refuse new rules until the next boot.
func auditLocked(c *Context) bool {
	switch {
	case c.Undo && locksAudit(c.Old):
		return true
	case c.AuditLocked != nil:
		return c.AuditLocked()
	case locksAudit(c.current()):
		return true
	case c.Imagined:
		c.Assume("only the config locks the audit rules")
	}
	return false
}
