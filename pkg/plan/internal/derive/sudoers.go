package derive

import (
	"bytes"
	"strings"

	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// deriveSudoers needs no action, since sudo reads its files at each use. It warns of one that sudo passes over.
func deriveSudoers(c *Context) {
	name, inside := strings.CutPrefix(c.Name, "/etc/sudoers.d/")
	if !inside || c.Undo || c.Op == policy.Remove || c.Next.Stat(c.Name).Type == model.Absent {
		return
	}
	if !strings.ContainsAny(name, "./") && !strings.HasSuffix(name, "~") {
		return
	}
	// An @include line reads a file of any name.
	if text, _ := c.Next.Read("/etc/sudoers"); !bytes.Contains(text, []byte("sudoers.d/"+name)) {
		c.WarnOfChange("sudo will ignore it, since its name has a dot or ends in ~, or it is in a subdirectory")
	}
}
