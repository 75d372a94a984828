package packages

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/test/rig"
)

func TestWhichPackageAPathIsMeantFor(t *testing.T) {
	const units = " /lib/systemd/system/"
	root := t.TempDir()
	write := func(file, text string) {
		rig.Must(t, os.MkdirAll(filepath.Dir(root+file), 0o755))
		rig.Must(t, os.WriteFile(root+file, []byte(text), 0o644))
	}
	status := ""
	for _, p := range []struct{ name, source, files string }{
		{"rsyslog", "rsyslog", "/etc/rsyslog.conf /etc/rsyslog.d/keep" + units + "rsyslog.service"},
		{"haproxy", "haproxy", "/etc/haproxy/haproxy.cfg /etc/default/haproxy /etc/rsyslog.d/49-haproxy.conf /etc/logrotate.d/haproxy /sbin/haproxy" + units + "haproxy.service"},
		{"samba-common", "samba (2:4)", "/etc/samba/gdbcommands"},
		{"samba", "samba", "/etc/init.d/nmbd" + units + "smbd.service"},
		{"libldap-common", "openldap", "/etc/ldap/ldap.conf"},
		{"slapd", "openldap", "/etc/ldap/schema/core.schema" + units + "slapd.service"},
		{"freeradius:amd64", "freeradius", "/etc/raddb/clients.conf" + units + "radiusd.service"},
		{"kubelet", "kubelet", "/etc/kubernetes/manifests/.kubelet-keep" + units + "kubelet.service"},
		{"chrony", "chrony", "/etc/chrony/conf.d/README /etc/ppp/ip-up.d/chrony" + units + "chrony.service" + units + "chrony-dnssrv@.service"},
		{"isc-dhcp-client", "isc-dhcp", "/etc/dhcp/dhclient.conf"},
		{"isc-dhcp-server", "isc-dhcp", "/etc/dhcp/dhcpd.conf /etc/init.d/isc-dhcp-server"},
	} {
		status += "Package: " + withoutArch(p.name) + "\nSource: " + p.source + "\n\n"
		write("/var/lib/dpkg/info/"+p.name+".list", "/.\n/etc\n"+strings.ReplaceAll(p.files, " ", "\n")+"\n")
		for file := range strings.FieldsSeq(p.files) {
			write(file, "")
		}
	}
	write("/var/lib/dpkg/status", status)
	write("/var/lib/ucf/registry", "chrony \t /etc/chrony.keys\n")
	h, err := host.Open(root)
	rig.Must(t, err)
	defer h.Close()

	ownerOf, expect := Owners(t.Context(), h, h.Tree())
	expect("/etc/any")
	for file, want := range map[string]string{
		"/etc/haproxy/haproxy.cfg": "haproxy /etc/haproxy/haproxy.cfg haproxy.service",
		"/etc/haproxy/new/a.map":   "haproxy /etc/haproxy haproxy.service",
		"/etc/default/haproxy":     "haproxy /etc/default/haproxy haproxy.service",
		"/usr/sbin/haproxy":        "haproxy /usr/sbin/haproxy haproxy.service",
		"/etc/chrony.keys":         "chrony /etc/chrony.keys chrony-dnssrv@.service chrony.service",
		"/etc/raddb/users":         "freeradius /etc/raddb radiusd.service",
		"/etc/samba/smb.conf":      "samba-common /etc/samba nmbd.service smbd.service",
		// A drop-in is for the program whose directory it is in.
		"/etc/rsyslog.d/new.conf":        "rsyslog /etc/rsyslog.d rsyslog.service",
		"/etc/rsyslog.d/49-haproxy.conf": "rsyslog /etc/rsyslog.d rsyslog.service",
		"/etc/logrotate.d/haproxy":       "",
		"/etc/ppp/ip-up.d/new":           "",
		"/etc/kubernetes/pki/ca.crt":     "",
		// A client's or a library's file is not for the server.
		"/etc/dhcp/dhclient.conf": "isc-dhcp-client /etc/dhcp/dhclient.conf",
		"/etc/ldap/ldap.conf":     "",
		"/etc/new.conf":           "",
		"/etc/default/new":        "",
		"/new":                    "",
		"/usr/new":                "",
	} {
		o := ownerOf(file)
		rig.Equal(t, file, strings.TrimSpace(o.Package+" "+o.Path+" "+strings.Join(o.Services, " ")), want)
	}
	rig.Equal(t, "programs", strings.Join(ownerOf("/etc/haproxy/a").Programs, " "), "haproxy")
}
