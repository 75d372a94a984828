package cluster

import (
	"path/filepath"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

const helmPackage = "kubernetes-helm=4.2.0"

// HelmProgram returns the path of helm, which it installs the first time.
func HelmProgram(t testing.TB) string {
	t.Helper()
	return filepath.Join(rig.Cached(t, "helm", helmPackage, func(dir string) error {
		return rig.Host("micromamba", "create", "--quiet", "--yes", "--prefix", dir, "--channel", "conda-forge", helmPackage)
	}), "bin", "helm")
}

// Chart returns the directory of the shipped chart.
func Chart(t testing.TB) string {
	t.Helper()
	return filepath.Join(rig.Repo(t), "templates", "kubernetes")
}

// Helm runs helm in the namespace mcagent. It must succeed.
func (c *Cluster) Helm(t testing.TB, args ...string) string {
	t.Helper()
	return c.Run(t, "", HelmProgram(t), append(args, "--namespace=mcagent")...)
}
