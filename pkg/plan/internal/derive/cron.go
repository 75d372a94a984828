package derive

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/plan/internal/crontab"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// deriveCron needs no action, since cron notices a new table. It refuses one that cron would ignore.
func deriveCron(c *Context) {
	node := c.Next.Stat(c.Name)
	if c.Op == policy.Remove || node.Type != model.File {
		return
	}
	if crontab.IsScript(c.Name) {
		checkCronScript(c, node)
		return
	}
	text, _ := c.Next.Read(c.Name)
	added := addedJobs(c, string(text))
	bad := slices.IndexFunc(added, func(job crontab.Job) bool { return job.Fault != "" })
	lastLine := strings.TrimSpace(string(text[strings.LastIndexByte(string(text), '\n')+1:]))
	var why string
	switch {
	case lastLine != "" && lastLine[0] != '#':
		why = "its last line has no newline; end it with one"
	case bad >= 0:
		why = fmt.Sprintf("line %d %s", added[bad].Line, added[bad].Fault)
	case node.Mode&0o022 != 0:
		why = "others than its owner may write it"
	case hostview.Within(c.Name, "/var/spool/cron/crontabs") && node.Mode != 0o600 && c.Next.Exists("/usr/sbin/cron"):
		why = "its mode is not 0600"
	case !hostview.Within(c.Name, "/etc"):
		// A user's own table has that user's name, and may be that user's.
	case node.UID != 0 && c.Live:
		why = "root does not own it"
	case strings.HasPrefix(path.Dir(c.Name), "/etc/cron.") && strings.Contains(strings.TrimPrefix(path.Base(c.Name), "."), ".") && c.Next.Exists("/usr/sbin/cron"):
		c.passedOver("cron", "this host's cron will ignore it, since its name has a dot")
	}
	if why != "" && (c.Installed("cron") || c.Installed("crond")) {
		c.Refuse("cron would ignore it, since " + why)
	}
	if !c.Undo && slices.ContainsFunc(added, func(job crontab.Job) bool { return job.AtBoot }) {
		c.reboot("only a boot runs its new @reboot job")
	}
}

// addedJobs gives the jobs of a table's new text that its old text lacks.
func addedJobs(c *Context, text string) []crontab.Job {
	oldText, _ := c.Old.TryRead(c.Name)
	had := map[string]bool{}
	for _, job := range crontab.Parse(c.Name, string(oldText)) {
		had[job.Text] = true
	}
	return slices.DeleteFunc(crontab.Parse(c.Name, text), func(job crontab.Job) bool { return had[job.Text] })
}

// checkCronScript refuses a new script that run-parts passes over. To take the mode from an old one is a way to turn it off.
func checkCronScript(c *Context, node model.Node) {
	text, _ := c.Next.TryRead(c.Name)
	switch {
	case c.Undo || !strings.HasPrefix(string(text), "#!"):
	case strings.Contains(path.Base(c.Name), ".") && c.Next.Exists("/usr/sbin/cron"):
		c.passedOver("cron", "this host's cron will not run it, since its name has a dot")
	case node.Mode&0o111 == 0 && !c.Old.Exists(c.Name) && (c.Installed("cron") || c.Installed("crond")):
		c.Refuse("cron would not run it, since it is not executable; give it `mode: 0755`")
	}
}
