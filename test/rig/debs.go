package rig

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Debs13 returns a directory with Debian 13's own archives of some packages, and of the
// dependencies that the Debian 13 root lacks. A test serves them inside its container.
func Debs13(t testing.TB, names ...string) string {
	t.Helper()
	base := base13(t)
	return Cached(t, "debs13", filepath.Base(base)+" "+strings.Join(names, " "), func(dir string) error {
		lists := filepath.Join(dir, "lists")
		if err := errors.Join(os.MkdirAll(lists+"/partial", 0o755), os.MkdirAll(dir+"/partial", 0o755)); err != nil {
			return err
		}
		// This machine's apt downloads for the root's sources and packages, and writes only in dir.
		var options []string
		for _, option := range []string{
			"Dir::Etc::SourceList=" + base + "/etc/apt/sources.list", "Dir::Etc::SourceParts=" + base + "/etc/apt/sources.list.d",
			"Dir::State::status=" + base + "/var/lib/dpkg/status", "Dir::State::extended_states=" + lists + "/marks", "Dir::State::Lists=" + lists,
			"Dir::Cache::Archives=" + dir, "Dir::Cache::pkgcache=", "Dir::Cache::srcpkgcache=", "Debug::NoLocking=true",
		} {
			options = append(options, "-o", option)
		}
		if err := Host("apt-get", append([]string{"update", "--error-on=any"}, options...)...); err != nil {
			return err
		}
		install := append([]string{"install", "--assume-yes", "--download-only", "--reinstall", "--no-install-recommends"}, options...)
		return errors.Join(Host("apt-get", append(install, names...)...), os.RemoveAll(lists))
	})
}
