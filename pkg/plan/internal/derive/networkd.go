package derive

import (
	"path"
	"strings"
)

// deriveNetworkd reloads networkd, which makes a new virtual device but does not
// alter or remove one.
func deriveNetworkd(c *Context) {
	file := c.Name
	if dir, isDropIn := strings.CutSuffix(path.Dir(file), ".d"); isDropIn {
		file = dir
	}
	if path.Ext(file) == ".netdev" && (c.Old.Exists(file) || !c.Next.Exists(file)) {
		c.reboot("networkd does not alter or remove a device that it has made")
		return
	}
	c.run("networkctl", "reload")
}
