//go:build e2e

package transaction

import (
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func (h *host) prints(script, want string) {
	h.t.Helper()
	rig.Equal(h.t, script, h.Sh(script), want)
}

func TestFilesTakeEffectAsAtABootAndAreUndone(t *testing.T) {
	h := start(t, rig.Options{Network: rig.NewNetwork(t)})
	// These keys belong to the machine's own network namespace.
	h.Sh(`mkdir /run/proc; mount -t proc proc /run/proc; mount --bind /run/proc/sys/net /proc/sys/net; umount /run/proc
		sysctl -w net.ipv4.ip_forward=0 net.ipv4.conf.lo.forwarding=1
		install -d -o www-data -m 750 /var/shop; install -o www-data /dev/null /var/shop/orders; echo kept >/var/notes
		echo 'd /var/spool/site 0700' >/etc/tmpfiles.d/00-site.conf; mkdir -m 700 /var/spool/site`)
	const (
		sysctl, tmpfiles, sysusers = "/etc/sysctl.d/60-test.conf", "/etc/tmpfiles.d/test.conf", "/etc/sysusers.d/test.conf"
		forwarding                 = "cd /proc/sys/net/ipv4; echo $(cat ip_forward conf/eth0/forwarding conf/lo/forwarding)"
		paths                      = "echo $(stat -c '%U %a' /var/shop /var/shop/orders /var/spool/site) $(cat /var/notes /var/log/app) $(ls /var/cache | grep ^app)"
		log, eth0                  = "f+ /var/log/app\n", "net.ipv4.conf.eth0.forwarding = 0\n"
	)
	h.apply(0, conf("old").With(tmpfiles, log).With(sysctl, eth0))
	h.Sh("echo line >/var/log/app")
	next := func(text string) rig.Files {
		return conf(text).With(sysctl, "net.ipv4.ip_forward = 1\n"+eth0+"net.ipv4.no_such_key = 1\n").
			With(sysusers, "u app -\nm app adm\n").
			With(tmpfiles, log+"Z /var/shop 0700 app\na /var/shop - - - - u:nobody:r\nf+ /var/notes - - - - new\nd /var/cache/app/deep\nd /var/spool/site 0777\n")
	}

	rig.Contains(t, h.apply(1, next("broken")), "rolled back")
	h.want("Degraded", "old")
	h.prints(forwarding, "0 0 1")
	h.prints(paths, "www-data 750 www-data 755 root 700 kept line")
	h.prints("ls -ld /var/shop | cut -d' ' -f1; id -nG app", "drwxr-x---\napp")

	rig.Contains(t, h.apply(0, next("new")), "no_such_key, which this kernel lacks", "/etc/tmpfiles.d/00-site.conf comes first")
	h.prints(forwarding, "1 0 1")
	h.prints(paths, "app 740 app 700 root 700 newline app")
	h.prints("id -nG app", "app adm")

	const alias = "Cmnd_Alias OPS = /bin/true\n"
	h.WriteFile("/etc/sudoers.d/theirs", alias, 0o440)
	rig.Contains(t, h.apply(1, next("new").With("/etc/sudoers.d/ours", alias)), "visudo")
	rig.Contains(t, h.apply(1, next("new").With("/etc/cron.d/job", "@daily root true")), "no newline")

	// Someone else's broken file blocks nothing, and hides no fault of ours.
	const sudoers = "root ALL=(ALL) ALL\n@includedir /etc/sudoers.d\n"
	h.WriteFile("/etc/sudoers.d/broken", "this is no rule\n", 0o440)
	rig.Contains(t, h.apply(1, next("new").With("/etc/sudoers", "nor is this\n"+sudoers)), "visudo")
	rig.Contains(t, h.apply(1, next("new").With("/etc/sudoers.d/ours", alias)), "visudo")
	h.apply(0, next("new").With("/etc/sudoers", "nobody ALL=NOPASSWD: /usr/bin/id\n"+sudoers))
	h.prints("setpriv --reuid nobody sudo id -u 2>/dev/null", "0")
}

func TestARebootHonoursInhibitorsAndTheGuardKeepsTheProxy(t *testing.T) {
	h := start(t, rig.Options{})
	h.WriteFile("/etc/mcagent/policy.d/proxy.yaml", rig.Policy(`checks: [{command: [sh, -c, "echo $https_proxy >/root/proxy"]}]`), 0o644)
	h.Sh(`systemd-run -u backup systemd-inhibit --what=shutdown --mode=block --who=backup --why=copying sleep 1000
		systemd-run -p StandardOutput=file:/root/signals systemd-inhibit --what=shutdown --mode=delay busctl monitor --match member=PrepareForShutdown`)
	h.Await("both inhibitors", "systemd-inhibit --list | grep '^2 inhibitors'")
	boot := h.BootID()
	const proxy = "http://127.0.0.1:3128"
	h.Sh("https_proxy=" + proxy + " mcagent apply --yes --reboot " + h.stage("two", conf("two").With("/etc/boot.conf", "2")) + " || test $? = 3")
	rig.Contains(t, h.Mcagent(0, "status"), "inhibitor", "backup", "copying")

	h.Sh("systemctl stop backup")
	h.WaitReboot(boot)
	h.want("Done", "two")
	h.wantBoots(2)
	rig.Contains(t, h.ReadFile("/root/signals"), "PrepareForShutdown")
	h.prints("cat /root/proxy", proxy)

	// Where there is no logind, systemd itself reboots.
	h.Sh("systemctl mask --now systemd-logind")
	h.rebootInto(h.stage("three", conf("three").With("/etc/boot.conf", "3")))
	h.want("Done", "three")
}
