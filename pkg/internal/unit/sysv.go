package unit

import (
	"path"
	"slices"
	"strings"
)

const (
	sysVDir = "/etc/init.d"
	// sysVRunlevels are those in which a host runs normally.
	sysVRunlevels = "2345"
)

// IsSysVScript reports whether a path is where SysV scripts are kept.
func IsSysVScript(file string) bool {
	return path.Dir(file) == sysVDir || path.Dir(file) == "/etc/rc.d/init.d"
}

// IsSysVKillLink reports whether a path is a link that keeps a SysV script from starting in a runlevel.
func IsSysVKillLink(file string) bool {
	kill, _ := path.Match("rc?.d/K[0-9][0-9]*", path.Base(path.Dir(file))+"/"+path.Base(file))
	return kill
}

// SysVScripts maps each service that has no unit file of its own to the SysV script that stands for it.
func (c *Catalog) SysVScripts() map[string]string {
	if c.scripts != nil || c.forUser {
		return c.scripts
	}
	c.scripts = map[string]string{}
	for _, base := range c.fs.List(sysVDir) {
		name := strings.TrimSuffix(base, ".sh") + ".service"
		if _, file := c.find(name); ValidName(name) && (file == "" || strings.HasPrefix(file, "/run/systemd/generator.late/")) {
			c.scripts[name] = sysVDir + "/" + base
		}
	}
	return c.scripts
}

// FromSysV gives the unit that systemd generates from a script, with the drop-ins of
// loaded. That is loaded itself if the generator has run already.
func FromSysV(loaded *Unit, script string) *Unit {
	if loaded.Path != "" {
		return loaded
	}
	generated := Settings{
		{"Service", "Type", "forking"}, {"Service", "RemainAfterExit", "yes"},
		{"Service", "ExecStart", script + " start"}, {"Service", "ExecStop", script + " stop"},
	}
	return &Unit{Name: loaded.Name, Path: script, DropIns: loaded.DropIns, Settings: slices.Concat(generated, loaded.Settings)}
}

// SysVLinks lists the links that start a script in the normal runlevels, and those that kill it there.
func (c *Catalog) SysVLinks(script string) (starts, kills []string) {
	for _, level := range sysVRunlevels {
		dir := "/etc/rc" + string(level) + ".d"
		for _, base := range c.fs.List(dir) {
			switch {
			case len(base) < 4 || base[3:] != path.Base(script):
			case base[0] == 'S':
				starts = append(starts, dir+"/"+base)
			case base[0] == 'K':
				kills = append(kills, dir+"/"+base)
			}
		}
	}
	return starts, kills
}

// SwitchSysV gives the links that enable or disable a script, and those that must
// go for that. Like update-rc.d, it turns start links into kill links and back,
// since a package's upgrade enables a script that has no links at all.
func (c *Catalog) SwitchSysV(script string, enable bool) (links []Link, drop []string) {
	keep, drop := c.SysVLinks(script)
	letter, levels := "S", c.defaultStart(script)
	if !enable {
		keep, drop, letter, levels = drop, keep, "K", sysVRunlevels
	}
	for _, level := range levels {
		dir := "/etc/rc" + string(level) + ".d/"
		inDir := func(link string) bool { return strings.HasPrefix(link, dir) }
		link := dir + letter + "50" + path.Base(script)
		if i := slices.IndexFunc(keep, inDir); i >= 0 {
			link = keep[i]
		} else if i := slices.IndexFunc(drop, inDir); i >= 0 {
			link = dir + letter + path.Base(drop[i])[1:]
		} else if !enable {
			continue
		}
		links = append(links, Link{link, "../init.d/" + path.Base(script)})
	}
	if enable {
		drop = slices.DeleteFunc(drop, func(link string) bool { return !strings.Contains(levels, link[len("/etc/rc"):][:1]) })
	}
	return links, drop
}

// defaultStart gives the normal runlevels that a script's LSB header names, or else all of them.
func (c *Catalog) defaultStart(script string) string {
	text, _ := c.fs.Read(script)
	for line := range strings.Lines(string(text)) {
		if named, ok := strings.CutPrefix(strings.TrimLeft(line, "# \t"), "Default-Start:"); ok && strings.ContainsAny(named, sysVRunlevels) {
			return strings.Join(slices.DeleteFunc(strings.Split(sysVRunlevels, ""), func(level string) bool { return !strings.Contains(named, level) }), "")
		}
	}
	return sysVRunlevels
}
