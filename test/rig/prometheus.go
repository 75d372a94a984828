package rig

import (
	"path/filepath"
	"testing"
)

// PrometheusTool returns the path of prometheus or promtool. They are unpacked from
// Debian 13's archives, since conda-forge has no promtool and installing starts a server.
func PrometheusTool(t testing.TB, name string) string {
	t.Helper()
	debs := Debs13(t, "prometheus", "promtool")
	dir := Cached(t, name, debs, func(dir string) error {
		return Host("sh", "-c", `dpkg-deb --extract "$1"_*.deb "$2"`, "sh", filepath.Join(debs, name), dir)
	})
	return filepath.Join(dir, "usr/bin", name)
}
