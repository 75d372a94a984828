package rig

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// CacheDir holds what is slow to build, and the containers that are running.
const CacheDir = "/var/cache/mcagent-rig"

const suite = "bookworm"

// basePackages are in each container. Their services start only when a test asks.
const basePackages = "systemd,systemd-sysv,dbus,iproute2,procps,util-linux," +
	"containerd,runc,iptables,containernetworking-plugins," +
	"openssh-server,openssh-client,sudo,chrony,udev,kmod,ca-certificates,tzdata," +
	"network-manager,nftables,curl,auditd,cron,rsyslog"

// Cached returns a directory that build has filled, once for each name and key
// on this machine. build gets a path that does not exist yet, and its work is
// renamed afterwards. Callers must not change the result.
func Cached(t testing.TB, name, key string, build func(dir string) error) string {
	t.Helper()
	needRoot(t)
	sum := sha256.Sum256([]byte(key))
	dir := filepath.Join(CacheDir, fmt.Sprintf("%s-%x", name, sum[:6]))
	held, err := lock(dir+".lock", unix.LOCK_EX)
	Must(t, err)
	defer held.Close()
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	t.Logf("building %s", dir)
	Must(t, removeTree(dir+".tmp"))
	Must(t, build(dir+".tmp"))
	Must(t, os.Rename(dir+".tmp", dir))
	return dir
}

// Base returns the Debian 12 root that containers share by default.
func Base(t testing.TB) string {
	t.Helper()
	return Cached(t, "base", suite+" "+basePackages, func(dir string) error {
		return debootstrap(dir, strings.Split(basePackages, ",")...)
	})
}

// debootstrap makes a small Debian root in dir. It uses this machine's apt
// sources if they are for the same release, and else Debian's own.
func debootstrap(dir string, packages ...string) error {
	args := []string{"--variant=apt", "--mode=root", "--include=" + strings.Join(packages, ","), suite, dir}
	if sources := aptSources(); sources != "" {
		args = append(args, sources)
	}
	return Host("mmdebstrap", args...)
}

// aptSources returns the file with this machine's apt sources for [suite], or "".
func aptSources() string {
	for _, sources := range []string{"/etc/apt/sources.list.d/debian.sources", "/etc/apt/sources.list"} {
		if text, err := os.ReadFile(sources); err == nil && strings.Contains(string(text), suite) {
			return sources
		}
	}
	return ""
}

// removeTree never crosses into a mount that was left behind.
func removeTree(dir string) error {
	return Host("rm", "-rf", "--one-file-system", dir)
}

func needRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatal("cannot make test hosts without root")
	}
}
