package plan_test

import (
	"fmt"
	"testing"
)

const (
	runs    = "\n[Service]\nExecStart=/opt/run\n"
	atBoot  = "\n[Install]\nWantedBy=multi-user.target\n"
	nice    = "[Service]\nNice=1"
	etcUnit = "/etc/systemd/system/"
	usrUnit = "/usr/lib/systemd/system/"
)

func link(path, target string) string {
	return fmt.Sprintf("storage: {links: [{path: %q, target: %q}]}", path, target)
}

func TestWhatMattersAtBoot(t *testing.T) {
	check(t, "default", map[string]step{
		"an order cannot be reset": add(unit("a.service", "[Unit]\nBefore=kubelet.service\nBefore="+runs), reboot),
		"nor can a boolean":        add(unit("a.service", "[Unit]\nDefaultDependencies=no\nDefaultDependencies="+runs), reboot),
		"the runtime requires it": edit(unit("a.service", runs), unit("a.service", runs+nice), reboot).
			beside(link(etcUnit+"crio.service.requires/a.service", etcUnit+"a.service")),
	})
}

func TestADropInForAGroupReachesItsMembers(t *testing.T) {
	dropIn := func(group, text string) string { return file(etcUnit+group+".d/a.conf", text) }
	host := []string{unit("web-a.service", runs), unit("web-b.service", runs), unit("website.service", runs), file(usrUnit+"web-c@.service", runs)}
	running := []string{"web-a.service", "web-c@1.service", "website.service"}
	check(t, "default", map[string]step{
		"those that run": add(dropIn("web-.service", nice), "daemon-reload, restart web-a.service, restart web-c@1.service").beside(host...).live(running...),
		"instances":      add(dropIn("web-@.service", nice), "daemon-reload, restart web-c@1.service").beside(host...).live(running...),
		"a comment":      add(dropIn("web-.service", "# a"), "daemon-reload").beside(host...).live(running...),
		"unknown ones":   add(dropIn("web-.service", nice), reboot),
	})
}

func TestAStopTakesDependentsWithIt(t *testing.T) {
	db, disabled := unit("db.service", runs), file(etcUnit+"db.service", runs+atBoot)
	app := func(line string) string { return unit("app.service", "[Unit]\n"+line+runs) }
	socket := func(port string) string { return unit("db.socket", "[Socket]\nListenStream="+port) }
	const (
		stop    = "stop db.service, daemon-reload"
		putBack = "daemon-reload, start db.service, start app.service"
	)
	both := []string{"app.service", "db.service"}
	check(t, "default", map[string]step{
		"a part comes back": drop(db, stop+", start app.service").beside(app("PartOf=db.service")).live(both...).undoneBy(putBack),
		"a part that is not enabled": drop(db, stop).beside(file(etcUnit+"app.service", "[Unit]\nPartOf=db.service"+runs)).live(both...).
			warns("app.service stops with db.service"),
		"one that cannot do without": drop(db, stop).beside(app("Requires=db.service")).live(both...).
			undoneBy(putBack).warns("app.service stops with db.service"),
		"one that is not running": drop(db, stop).beside(app("PartOf=db.service")).live("db.service"),
		"a required unit stays": edit(db, disabled, "daemon-reload").beside(app("Requires=db.service")).live(both...).
			warns("db.service stays running"),
		"required by a link": drop(file(etcUnit+"db.service", runs), stop+", start app.service").
			beside(app(""), link(etcUnit+"app.service.requires/db.service", etcUnit+"db.service")).live(both...),
		"a socket's service": edit(socket("1"), socket("2"), "stop db.service, daemon-reload, restart db.socket, start db.service, start app.service").
			beside(db, app("Requires=db.service")).live(append(both, "db.socket")...),
		"one that only a boot starts": drop(db, "drain, stop db.service, reboot, uncordon").
			beside(app("PartOf=db.service\nDefaultDependencies=no")).live(both...),
		"the runtime": drop(unit("iscsid.service", runs), "drain, stop iscsid.service, daemon-reload, start crio.service, uncordon").
			beside(unit("crio.service", "[Unit]\nPartOf=iscsid.service"+runs)).live("crio.service", "iscsid.service"),
	})
}

// Fedora's multipathd is enabled, and skipped until it has a config.
func TestAFileThatIsACondition(t *testing.T) {
	conf := file("/etc/multipath.conf", "")
	gated := func(name, condition string) string {
		return unit(name, "[Unit]\nDefaultDependencies=no\nConditionPathExists="+condition+runs)
	}
	multipathd := gated("multipathd.service", "/etc/multipath.conf")
	check(t, "default", map[string]step{
		"comes":          add(conf, "start multipathd.service").beside(multipathd).live().undoneBy("stop multipathd.service"),
		"is edited":      edit(conf, file("/etc/multipath.conf", "#"), "").beside(multipathd).live(),
		"goes":           drop(conf, "start multipathd.service").beside(gated("multipathd.service", "|!/etc/multipath.conf")).live(),
		"not enabled":    add(conf, "").beside(file(usrUnit+"multipathd.service", "[Unit]\nConditionPathExists=/etc/multipath.conf"+runs)).live(),
		"of a boot unit": add(conf, reboot).beside(gated("early.service", "/etc/multipath.conf")).live(),
	})
}

func TestQuadlets(t *testing.T) {
	quadlet := func(name, text string) string { return file("/etc/containers/systemd/"+name, text) }
	const (
		image   = "[Container]\nImage=a\n"
		label   = "[Container]\nLabel=a"
		restart = "daemon-reload, restart web-a.service"
	)
	podman := file("/usr/lib/systemd/system-generators/podman-system-generator", "")
	web, pod := quadlet("web-a.container", image+atBoot), quadlet("p.pod", "[Pod]"+atBoot)
	template := quadlet("t@.container", image+atBoot+"DefaultInstance=1")
	network := func(text string) string { return quadlet("n.network", "[Network]\n"+text) }
	check(t, "default", map[string]step{
		"a drop-in for a type":  add(quadlet("container.d/a.conf", label), restart).beside(web),
		"a drop-in for a group": add(quadlet("web-.container.d/a.conf", label), restart).beside(web, quadlet("other.container", image+atBoot)),
		"the default instance":  add(template, "daemon-reload, start t@1.service"),
		"an instance's drop-in": add(file(etcUnit+"t@2.service.d/a.conf", nice), "daemon-reload, restart t@2.service").beside(podman, template).live("t@1.service", "t@2.service"),
		"a template of volumes": edit(quadlet("v@.volume", "[Volume]"), quadlet("v@.volume", "[Volume]\n"+nice), "daemon-reload, restart v-volume@1.service").beside(podman).live("v-volume@1.service"),
		"it hides a vendor's":   add(web, restart).beside(podman, file(usrUnit+"web-a.service", runs)).live("web-a.service"),
		"it joins a pod":        add(quadlet("a.container", image+"Pod=p.pod"), "daemon-reload, start a.service").beside(pod),
		"but does not start":    add(quadlet("a.container", image+"Pod=p.pod\nStartWithPod=false"), "daemon-reload").beside(pod),
		"in the order they ask": {to: []string{quadlet("a.container", "[Unit]\nAfter=web-a.container\n"+image+atBoot), web}, want: "daemon-reload, start web-a.service, start a.service"},
		"a network is recreated": edit(network(""), network("Subnet=192.0.2.0/24"),
			"stop n-network.service, run podman network rm systemd-n, daemon-reload, restart n-network.service"),
		// If Podman then refuses the container, the start fails and the network comes back.
		"its network goes": drop(network(""), "stop n-network.service, daemon-reload, start a.service").beside(podman, quadlet("a.container", image+"Network=n.network:alias=a")).
			live("a.service", "n-network.service").undoneBy("daemon-reload, start n-network.service, start a.service"),
		"without Podman": add(web, "").live(),
	})
}

func TestSysctlsAreAsABootSetsThem(t *testing.T) {
	tools := []string{file("/usr/sbin/sysctl", ""), file("/usr/sbin/modprobe", ""), file("/usr/lib/systemd/systemd-sysctl", ""), file("/proc/sys/a/b", "0")}
	with := func(more ...string) []string { return append(more, tools...) }
	legacy, mine := file("/etc/sysctl.conf", "a.b = 1"), file("/etc/sysctl.d/50.conf", "a.b = 2")
	check(t, "default", map[string]step{
		"sysctl.conf is linked":     add(mine, "").beside(with(legacy, link("/etc/sysctl.d/99-sysctl.conf", "../sysctl.conf"))...).live(),
		"sysctl.conf is not linked": add(mine, "run sysctl -e -w a.b=2").beside(with(legacy)...).live(),
		"a module brings a key": add(file("/etc/modules-load.d/a.conf", "br_netfilter"), "run modprobe -b br_netfilter, run sysctl -e -w net.bridge.a=1").
			beside(with(mine, file("/etc/sysctl.d/60.conf", "net.bridge.a = 1"))...).live(),
	})
}

func TestWhatEachReaderNeeds(t *testing.T) {
	const runtimes = "restart crio.service, restart containerd.service, restart docker.service, " +
		"restart k3s.service, restart k3s-agent.service, restart rke2-server.service, restart rke2-agent.service"
	const trust = "drain, run update-ca-trust extract, run update-ca-certificates --fresh, " + runtimes + ", uncordon"
	const hangUp = "run systemctl kill --kill-who=main --signal=HUP auditd.service"
	tmpfiles := func(line string) string { return file("/etc/tmpfiles.d/a.conf", line) }
	const create = "run systemd-tmpfiles --create /etc/tmpfiles.d/a.conf"
	flags := func(text string) string { return file("/etc/default/kubelet", `KUBELET_EXTRA_ARGS="`+text+`"`) }
	check(t, "default", map[string]step{
		"Fedora's anchors":       add(file("/etc/pki/ca-trust/source/anchors/a.pem", ""), trust),
		"Fedora's other anchors": add(file("/usr/share/pki/ca-trust-source/anchors/a.pem", ""), trust),
		"Debian's anchors":       add(file("/usr/local/share/ca-certificates/a.crt", ""), trust),
		"CRI-O":                  add(file("/etc/crio/crio.conf.d/a.conf", ""), "drain, restart crio.service, uncordon"),
		"CRI-O's registries":     edit(registries(""), registries("unqualified-search-registries = ['a']"), "reload crio.service"),
		"Docker":                 add(file("/etc/docker/daemon.json", "{}"), "drain, restart docker.service, uncordon"),
		"Docker's certificates":  add(file("/etc/docker/certs.d/a/ca.crt", ""), ""),
		"USBGuard":               add(file("/etc/usbguard/rules.d/a.conf", ""), "restart usbguard.service"),
		"Zincati":                add(file("/etc/zincati/config.d/a.toml", ""), "restart zincati.service"),
		"auditd":                 add(file("/etc/audit/auditd.conf", "local_events = yes"), hangUp),
		"auditd's plugins":       add(file("/etc/audit/plugins.d/a.conf", ""), hangUp),
		"auditd's local events":  add(file("/etc/audit/auditd.conf", "local_events = no"), reboot),
		"audit rules, no daemon": add(file("/etc/audit/rules.d/a.rules", "-D"), "run augenrules --load").beside(file("/sbin/augenrules", ""), unit("audit-rules.service", runs)).live(),
		"a link in /run":         edit(tmpfiles("L /run/a - - - - /a"), tmpfiles("L /run/a - - - - /b"), reboot),
		"a forced link":          edit(tmpfiles("L /run/a - - - - /a"), tmpfiles("L+ /run/a - - - - /b"), create),
		"the mode of a file":     edit(tmpfiles("f /run/a 0600 - - - a"), tmpfiles("f /run/a 0644 - - - a"), create),
		"a flag of the kubelet":  edit(flags("--reserved-cpus=0 --v=1"), flags("--v=2 --reserved-cpus 0"), "restart kubelet.service"),
		"one that places pods":   edit(flags("--reserved-cpus=0"), flags("--reserved-cpus=0,1"), rebootToPlacePods),
		"the same in a drop-in":  add(file(etcUnit+"kubelet.service.d/a.conf", "[Service]\nEnvironment=ARGS=--cpu-manager-policy=static"), rebootToPlacePods),
		"an escaped instance": add(file("/etc/a-b.env", ""), `restart a@a\x2db.service`).
			beside(file(usrUnit+"a@.service", runs+"EnvironmentFile=/etc/%I.env")).live(`a@a\x2db.service`),
	})
}
