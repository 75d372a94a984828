//go:build e2e

package vm

import (
	"testing"

	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/rig/vm"
)

// runs checks the image's version, the file, what the service runs on, the arguments and the count of boots.
func (g guest) runs(want string) {
	g.T.Helper()
	got := g.Sh("echo $(cat /usr/lib/demo-version) $(cat /etc/web.conf) $(cat /run/serving)")
	rig.Equal(g.T, "the guest", got+" ["+g.arguments()+"] "+g.boots(), want)
}

func TestOSTree(t *testing.T) {
	g := start(t, vm.OSTree)
	g.apply(machine{image: "os/v1", files: conf("one")})
	g.Reaches("Done", 1)
	g.runs("1 one one [] 1")

	g.update(machine{image: "os/v2", arguments: []string{"a=1"}, files: conf("broken")})
	rig.Contains(t, g.Reaches("Degraded", 1).Failure.Error, "web.service")
	g.runs("1 one one [] 3")

	// A deployment that was staged is lost.
	next := machine{image: "os/v2", arguments: []string{"a=1", `b="c d"`, "a=2"}, files: conf("two")}
	g.apply(next)
	g.Sh("ostree admin undeploy 0")
	g.reboot()
	g.Until("the failure", func(s rig.Status) bool { return s.Update == nil && s.State == "Degraded" })
	rig.Contains(t, g.Mcagent(0, "status"), "was lost")
	g.runs("1 one one [] 5")

	g.apply(next)
	g.Sh("echo kept >/etc/by-hand")
	g.reboot()
	g.Reaches("Done", 2)
	g.runs(`2 two two [a=1 "b=c d" a=2] 6`)
	g.Sh("grep kept /etc/by-hand; mcagent verify")

	g.update(machine{files: conf("own")})
	g.Reaches("Done", 3)
	g.runs("1 own own [] 7")
}
