package derive

const quadletGenerator = "/usr/lib/systemd/system-generators/podman-system-generator"

// deriveQuadlet is deriveUnit for the services that Podman generates from a file.
func deriveQuadlet(c *Context) {
	if !c.Installed(quadletGenerator) || c.rebootIfUnfetched() {
		return
	}
	if names := c.Units.Quadlets(c.Name); len(names) > 0 {
		for _, name := range names {
			recreateObject(c, name)
		}
		c.Units.Update(names, false)
	} else {
		c.reboot("it belongs to no one quadlet")
	}
}
