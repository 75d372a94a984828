package derive

import "slices"

// deriveHostname sets the running host's name from /etc/hostname.
func deriveHostname(c *Context) {
	next := c.Next.Directives(c.Name)
	switch {
	case slices.Equal(c.Old.Directives(c.Name), next):
	case len(next) == 0:
		c.reboot("a boot picks the name of a host that has none")
	case c.Installed("hostname"):
		c.run("hostname", "-F", c.Name)
	case c.Next.Public(c.Name) && c.Installed("hostnamectl"):
		c.run("hostnamectl", "--transient", "set-hostname", "--", next[0])
	default:
		c.reboot("no program is installed that could set the name")
	}
}
