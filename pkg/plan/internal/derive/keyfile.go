package derive

import (
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
)

// deriveKeyfile has NetworkManager read a profile and bring it up.
func deriveKeyfile(c *Context) {
	var profile unit.Settings
	for _, v := range []*hostview.View{c.Old, c.Next} {
		profile = v.Settings(c.Name)
		kind := profile.Value("connection", "type")
		if profile.Value("connection", "master")+profile.Value("connection", "controller") != "" ||
			slices.Contains([]string{"bond", "bridge", "team", "vrf"}, kind) || strings.HasPrefix(kind, "ovs-") {
			c.reboot("ports and their controller must come up together")
			return
		}
	}
	c.run("nmcli", "connection", "reload")
	if len(profile) > 0 && profile.Bool("connection", "autoconnect", true) {
		c.run("nmcli", "connection", "up", "filename", c.Name)
	}
}
