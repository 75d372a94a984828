package derive

import (
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/policy"
)

const newAddress = "a reload would not show a failure to bind the new address"

var (
	nginxAddress = lazyRegexp(`^listen \S+`)
	// nginxZone matches what shapes shared memory. A reload fails if that changes under one name.
	nginxZone = lazyRegexp(`^(limit_req_zone \S+|limit_conn_zone \S+|\w+_cache_path .*)`)
)

// deriveNginx restarts nginx for the changes that can fail after its reload has
// reported success. nginx then logs the error, and goes on with the old config.
func deriveNginx(c *Context) {
	read := func(v *hostview.View, file string) iter.Seq[string] {
		return withIncludes(v, file, ";{}", "/etc/nginx")
	}
	old, next := slices.Collect(read(c.Old, c.Name)), slices.Collect(read(c.Next, c.Name))
	added := onlyIn(matching(next, nginxAddress()), matching(old, nginxAddress()))
	if len(added) > 0 {
		// Most sites share their addresses with another, so this seldom reads far.
		for statement := range read(c.Old, "/etc/nginx/nginx.conf") {
			bound := nginxAddress().FindString(statement)
			if added = slices.DeleteFunc(added, func(address string) bool { return address == bound }); len(added) == 0 {
				break
			}
		}
	}
	switch {
	case len(added) > 0:
		c.restart(newAddress, "nginx.service")
	case len(onlyIn(matching(old, nginxZone()), matching(next, nginxZone()))) > 0:
		c.restart("a reload cannot alter a shared zone", "nginx.service")
	}
}

var apacheAtStart = lazyRegexp(`(?i)^(ServerLimit|ThreadLimit|PidFile|Listen|LoadModule mpm_\w+) .*`)

// deriveApache restarts Apache for the settings that a graceful restart ignores, or dies of.
func deriveApache(c *Context) {
	if c.Name == "/etc/apache2/envvars" || c.changesAny(apacheAtStart()) {
		c.restart("a reload does not apply that", "apache2.service", "httpd.service")
	}
}

var haproxyAddress = lazyRegexp(`^(bind|stats socket) \S+`)

// deriveHAProxy checks the whole config, and restarts HAProxy for a new address.
func deriveHAProxy(c *Context) {
	const config, dropIns = "/etc/haproxy/haproxy.cfg", "/etc/haproxy/conf.d"
	command := []string{"haproxy", "-c", "-f", config}
	if c.Next.Exists(dropIns) {
		command = append(command, "-f", dropIns)
	}
	// Only the unit has the variables. Its reload checks the config too.
	if text, _ := c.Next.Read(config); !strings.Contains(string(text), "${") {
		c.validate(config, command...)
	}
	addresses := func(v *hostview.View) []string { return matching(statements(v, c.Name, "\n"), haproxyAddress()) }
	if len(onlyIn(addresses(c.Next), addresses(c.Old))) > 0 {
		c.restart(newAddress, "haproxy.service")
	}
}

// deriveCaddy checks the Caddyfile, and restarts a Caddy that has no admin API to reload through.
func deriveCaddy(c *Context) {
	const config = "/etc/caddy/Caddyfile"
	// "caddy validate" would leave log files that only root can write. Only the unit has the variables.
	if text, _ := c.Next.Read(config); !strings.Contains(string(text), "{$") {
		c.validate(config, "caddy", "adapt", "--config", config)
	}
	admin := func(v *hostview.View) []string {
		return slices.DeleteFunc(statements(v, config, "\n{}"), func(s string) bool { return !strings.HasPrefix(s, "admin ") })
	}
	if old := admin(c.Old); slices.Contains(old, "admin off") || !slices.Equal(old, admin(c.Next)) {
		c.restart("its admin API is off, or moves", "caddy.service")
	}
}

// derivePHP reloads the PHP-FPM that a file belongs to. On Debian, the path and the unit have its version.
func derivePHP(c *Context) {
	name, program := "php-fpm.service", "php-fpm"
	if rest, ok := strings.CutPrefix(c.Name, "/etc/php/"); ok {
		version, rest, _ := strings.Cut(rest, "/")
		if strings.HasPrefix(rest, "apache2/") {
			return
		}
		name, program = "php"+version+"-fpm.service", "php-fpm"+version
	}
	c.validate(path.Dir(c.Name), program, "-t")
	c.Units.Renew(policy.Reload, name, "")
}
