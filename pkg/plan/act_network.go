package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
)

// deriveNetworkd reloads networkd, which makes a new virtual device but does not
// alter or remove one.
func (c *cause) deriveNetworkd() {
	file := c.change.Name
	if dir, isDropIn := strings.CutSuffix(path.Dir(file), ".d"); isDropIn {
		file = dir
	}
	if path.Ext(file) == ".netdev" && (c.old.Exists(file) || !c.next.Exists(file)) {
		c.reboot("networkd does not alter or remove a device that it has made")
		return
	}
	c.run("networkctl", "reload")
}

// deriveKeyfile has NetworkManager read a profile and bring it up.
func (c *cause) deriveKeyfile() {
	if c.unreadable() {
		return
	}
	var profile unit.Settings
	for _, s := range []*side{c.old, c.next} {
		profile = s.settingsIn(c.change.Name)
		kind := profile.Value("connection", "type")
		if profile.Value("connection", "master")+profile.Value("connection", "controller") != "" ||
			slices.Contains([]string{"bond", "bridge", "team", "vrf"}, kind) || strings.HasPrefix(kind, "ovs-") {
			c.reboot("ports and their controller must come up together")
			return
		}
	}
	c.run("nmcli", "connection", "reload")
	if len(profile) > 0 && profile.Bool("connection", "autoconnect", true) {
		c.run("nmcli", "connection", "up", "filename", c.change.Name)
	}
}
