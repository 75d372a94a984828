package derive

import (
	"path"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
)

// tunnelUnits has each directory of tunnels, the innermost first, with the template that runs its NAME.conf.
var tunnelUnits = []struct{ dir, prefix string }{
	{"/etc/wireguard", "wg-quick@"},
	{"/etc/openvpn/server", "openvpn-server@"},
	{"/etc/openvpn/client", "openvpn-client@"},
	{"/etc/openvpn", "openvpn@"},
}

// deriveTunnel restarts the tunnel that a file configures. Any tunnel of the
// program may use another file, such as a key, so that restarts them all.
func deriveTunnel(c *Context) {
	name, isConfig := strings.CutSuffix(path.Base(c.Name), ".conf")
	for _, t := range tunnelUnits {
		if own := t.prefix + name + ".service"; isConfig && path.Dir(c.Name) == t.dir && unit.ValidName(own) {
			c.restart("", own)
			return
		}
	}
	var units []string
	for _, t := range tunnelUnits {
		if hostview.Within(t.dir, "/etc/openvpn") == hostview.Within(c.Name, "/etc/openvpn") {
			units = append(units, c.Units.Instances(t.prefix+".service")...)
		}
	}
	if len(units) == 0 && c.Imagined {
		c.reboot("the tunnels that use it are unknown")
	}
	c.restart("", units...)
}
