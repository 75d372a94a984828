package rig

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

const suite13 = "trixie"

// packages13 are in each Debian 13 container. Their services start only when a test asks.
const packages13 = "systemd,systemd-sysv,dbus,dbus-user-session,iproute2,procps," +
	"openssh-server,openssh-client,nginx,redis-server,chrony," +
	"podman,crun,netavark,aardvark-dns,nftables,catatonit,busybox-static," +
	"age,openssl,curl,dnf,rpm,createrepo-c"

// dpkgOptions13 leave out what no test reads, and the syncs, which take most of the time.
var dpkgOptions13 = []string{
	"force-unsafe-io",
	"path-exclude=/usr/share/doc/*", "path-exclude=/usr/share/info/*", "path-exclude=/usr/share/locale/*",
	"path-exclude=/usr/share/man/*", "path-include=/usr/share/man/man[1-9]",
}

// BusyboxImage is the image that [Machine.ImportBusybox] makes.
const BusyboxImage = "localhost/busybox:latest"

// base13 returns the root that all Debian 13 containers share.
func base13(t testing.TB) string {
	t.Helper()
	return Cached(t, "base13", suite13+" "+packages13+" "+strings.Join(dpkgOptions13, " "), func(dir string) error {
		cmd := exec.Command("mmdebstrap", "--variant=apt", "--mode=root", "--include="+packages13)
		for _, option := range dpkgOptions13 {
			cmd.Args = append(cmd.Args, "--dpkgopt="+option)
		}
		cmd.Args = append(cmd.Args, suite13, dir)
		// This machine's mirror serves the newer release too.
		if text, err := os.ReadFile(aptSources()); err == nil {
			cmd.Args = append(cmd.Args, "-")
			cmd.Stdin = strings.NewReader(strings.ReplaceAll(string(text), suite, suite13))
		}
		return runCmd(cmd)
	})
}

// allowPodman sets a machine up to run containers of its own.
func (m *Machine) allowPodman() {
	m.t.Helper()
	// Of /proc/sys, only the part for the machine's own network namespace becomes writable.
	m.env = []string{"SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1", "SYSTEMD_NSPAWN_API_VFS_WRITABLE=network"}
	// Podman's storage is an overlay, and overlays do not nest.
	storage := m.box.path("containers")
	Must(m.t, os.Mkdir(storage, 0o755))
	m.flags = append(m.flags, "--system-call-filter=@keyring bpf", "--bind="+storage+":/var/lib/containers")
	// A host with cgroup v1 leaves the machine no controller to set this limit with.
	m.WriteFile("/etc/containers/containers.conf.d/rig.conf", "[containers]\npids_limit=0\n", 0o644)
}

// ImportBusybox gives Podman the image [BusyboxImage], which has all of
// busybox's programs in /bin. It needs [Options.Debian13].
func (m *Machine) ImportBusybox() {
	m.t.Helper()
	m.Sh(`image=$(mktemp -d); chmod 755 $image; mkdir $image/bin; cp /usr/bin/busybox $image/bin
		for program in $(busybox --list); do [ $program = busybox ] || ln -sf busybox $image/bin/$program; done
		tar -C $image -c . | podman import --quiet --change ENV=PATH=/bin - ` + BusyboxImage + `
		rm -r $image`)
}
