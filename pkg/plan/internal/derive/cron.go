package derive

import (
	"path"
	"strings"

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
	text, _ := c.Next.Read(c.Name)
	lastLine := strings.TrimSpace(string(text[strings.LastIndexByte(string(text), '\n')+1:]))
	var why string
	switch {
	case lastLine != "" && lastLine[0] != '#':
		why = "its last line has no newline; end it with one"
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
}
