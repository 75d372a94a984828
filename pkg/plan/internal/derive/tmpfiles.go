package derive

import (
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
)

// deriveTmpfiles runs the new lines of a file of tmpfiles.d, if that does what a boot would.
func deriveTmpfiles(c *Context) {
	if !c.Installed("systemd-tmpfiles") {
		return
	}
	file, old, next := c.lineChanges(hostview.ConfigDirs("tmpfiles.d"))
	written := func(lines []string) (paths []string) {
		for _, line := range lines {
			if words := strings.Fields(line); line[0] == 'w' && len(words) > 1 {
				paths = append(paths, words[1])
			}
		}
		return paths
	}
	added := onlyIn(next, old)
	switch {
	case len(onlyIn(written(old), written(next))) > 0:
		c.reboot("a value that it wrote cannot be set back")
	case slices.ContainsFunc(added, func(line string) bool {
		kind, _, _ := strings.Cut(line, " ")
		return strings.ContainsAny(kind, "!rR")
	}):
		c.reboot("it has a line that is only safe at boot")
	case slices.ContainsFunc(added, func(line string) bool { return isLeftAlone(line, old) }):
		c.reboot("it changes something that is made only if it is missing")
	case len(added) > 0:
		c.run("systemd-tmpfiles", "--create", file)
	}
}

// isLeftAlone reports whether a line of tmpfiles.d would find its path made by an
// earlier line and leave it, where a boot would find nothing and make it anew.
func isLeftAlone(line string, earlier []string) bool {
	words := strings.Fields(line)
	if len(words) < 2 || !strings.ContainsAny(line[:1], "fLCcb") || strings.Contains(words[0], "+") {
		return false
	}
	if !slices.ContainsFunc([]string{"/run", "/var/run", "%t", "/dev", "/tmp"}, func(dir string) bool { return hostview.Within(words[1], dir) }) {
		return false
	}
	// The type, path, mode, owner, group and age come before the argument.
	argument := func(words []string) []string { return words[min(6, len(words)):] }
	return slices.ContainsFunc(earlier, func(other string) bool {
		was := strings.Fields(other)
		return len(was) > 1 && was[1] == words[1] && strings.ContainsAny(other[:1], "fFLCcb") && !slices.Equal(argument(was), argument(words))
	})
}
