package system

import (
	"fmt"
	"os"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestOnlyAServicesOwnProcessesCountForIt(t *testing.T) {
	proc := t.TempDir()
	const noLogin = "4294967295"
	for pid, p := range map[string]struct{ uid, login, namespace, cgroup string }{
		"1": {"0", noLogin, "host", "/init.scope"},
		"2": {"33", noLogin, "host", "/system.slice/web.service/workers"},
		"3": {"330", noLogin, "host", "/system.slice/other.service"},
		"4": {"33", "33", "host", "/system.slice/atd.service"},
		"5": {"33", noLogin, "guest", "/system.slice/quadlet.service/payload"},
		"6": {"33", noLogin, "host", "/user.slice/user-33.slice/user@33.service"},
	} {
		dir := proc + "/" + pid
		rig.Must(t, os.MkdirAll(dir+"/ns", 0o755))
		rig.Must(t, os.Symlink(p.namespace, dir+"/ns/pid"))
		for name, text := range map[string]string{"status": "Name:\tx\nUid:\t0\t" + p.uid + "\t0\t0\nGid:\t33\n", "loginuid": p.login, "cgroup": "0::" + p.cgroup + "\n"} {
			rig.Must(t, os.WriteFile(dir+"/"+name, []byte(text), 0o644))
		}
	}
	rig.Equal(t, "the services", fmt.Sprint(serviceProcesses(proc, "33")), "map[web.service:[2]]")
}
