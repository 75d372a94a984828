package derive

import (
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/policy"
)

var (
	// postgresReloadable matches the common settings that a reload applies. Any other restarts.
	postgresReloadable = lazyRegexp(`^(log_\w+|ssl(_\w+)?|enable_\w+|checkpoint_\w+|bgwriter_\w+|vacuum_\w+|tcp_keepalives_\w+|\w+_timeout|\w+_cost|` +
		`autovacuum(_naptime|_work_mem|_(vacuum|analyze)_\w+)?|(maintenance_)?work_mem|effective_\w+|m(ax|in)_wal_size|wal_(keep_size|compression)|` +
		`max_parallel_\w+|synchronous_\w+|archive_command|default_\w+|lc_\w+|datestyle|timezone|search_path|password_encryption|hot_standby_feedback|jit)$`)
	// postgresAccess matches the plain lines of pg_hba.conf, which have no options. Its group is the address.
	postgresAccess = lazyRegexp(`^(?:local [\w,+.-]+ [\w,+.-]+ (?:peer|trust|reject|md5|password|scram-sha-256)|` +
		`host(?:nossl)? [\w,+.-]+ [\w,+.-]+ (\S+) (?:trust|reject|md5|password|scram-sha-256|ident))$`)
)

// derivePostgreSQL reloads the cluster that a file belongs to where that is sure to
// work, and else restarts it. A reload only logs what it cannot apply.
func derivePostgreSQL(c *Context) {
	dir := strings.TrimSuffix(path.Dir(c.Name), "/conf.d")
	name, program := postgresCluster(dir)
	old, next := statements(c.Old, c.Name, "\n"), statements(c.Next, c.Name, "\n")
	switch path.Base(c.Name) {
	case "pg_hba.conf":
		if len(next) == 0 || slices.ContainsFunc(onlyIn(next, old), func(line string) bool { return !isPlainAccess(line) }) {
			c.restart("a reload would not show that it rejects a line", name)
		}
	case "pg_ident.conf":
		if slices.ContainsFunc(onlyIn(next, old), func(line string) bool { return strings.Count(line, " ") != 2 || strings.Contains(line, "/") }) {
			c.restart("a reload would not show that it rejects a line", name)
		}
	default:
		// With -C first, postgres reads its settings and exits, and lets root run it.
		c.validate(dir+"/postgresql.conf", program, "-C", "port", "-D", dir)
		before, after := postgresSettings(c.Old, c.Name), postgresSettings(c.Next, c.Name)
		for _, line := range slices.Concat(old, next) {
			if key := postgresKey(line); !slices.Equal(before[key], after[key]) && !postgresReloadable().MatchString(key) {
				c.restart("a reload may not apply all of the new settings", name)
				break
			}
		}
	}
	c.Units.Renew(policy.Reload, name, "")
}

// postgresCluster gives the unit and the server of the cluster whose config is in a directory.
func postgresCluster(dir string) (name, program string) {
	parent := path.Base(path.Dir(dir))
	switch {
	case hostview.Within(dir, "/etc/postgresql"):
		return "postgresql@" + parent + "-" + path.Base(dir) + ".service", "/usr/lib/postgresql/" + parent + "/bin/postgres"
	case parent == "pgsql":
		return "postgresql.service", "postgres"
	}
	// The project's own packages for RHEL have the version in each name.
	return "postgresql-" + parent + ".service", "/usr/pgsql-" + parent + "/bin/postgres"
}

func postgresKey(line string) string {
	key, _, _ := strings.Cut(strings.Replace(line, "=", " ", 1), " ")
	return strings.ToLower(key)
}

// postgresSettings gives the lines that set each key.
func postgresSettings(v *hostview.View, file string) map[string][]string {
	settings := map[string][]string{}
	for _, line := range statements(v, file, "\n") {
		settings[postgresKey(line)] = append(settings[postgresKey(line)], line)
	}
	return settings
}

// isPlainAccess reports whether each release of PostgreSQL accepts a line of pg_hba.conf.
func isPlainAccess(line string) bool {
	match := postgresAccess().FindStringSubmatch(line)
	if match == nil || strings.Contains(line, ", ") {
		return false
	}
	_, err := netip.ParsePrefix(match[1])
	return err == nil || slices.Contains([]string{"", "all", "samehost", "samenet", "localhost"}, match[1])
}
