//go:build e2e

package vm

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/rig/vm"
)

const dataFiles = 100

// edition differs from each other one in its files, its argument and on OSTree its image.
func edition(n int, disk string) machine {
	m := machine{arguments: []string{fmt.Sprint("edition=", n)}, files: conf(fmt.Sprint(n))}
	for i := range dataFiles {
		m.files[fmt.Sprintf("/etc/data/%s/%d", []string{"all", fmt.Sprint(n)}[i%2], i)] = fmt.Sprintln(n)
	}
	if disk == vm.OSTree {
		m.image = fmt.Sprint("os/v", 1+n%2)
	}
	return m
}

func TestPowerCuts(t *testing.T) {
	t.Parallel()
	for disk, cuts := range map[string]int{vm.GRUB: 12, vm.OSTree: 8} {
		t.Run(disk, func(t *testing.T) { start(t, disk).cutPower(t, disk, cuts) })
	}
}

func (g guest) cutPower(t *testing.T, disk string, cuts int) {
	begin := func(n int) time.Time {
		g.stage(edition(n, disk))
		g.Sh("systemd-run /run/tools/mcagent apply --reboot /var/next.yaml")
		return time.Now()
	}
	began := begin(0)
	g.Reaches("Done", 1)
	span, have, random := time.Since(began), 0, rand.New(rand.NewPCG(1, 2))

	for n := 1; n <= cuts; n++ {
		// Each cut falls in its own part of the update. The parts are shorter at the start, where the writes are.
		part := (float64(n-1) + random.Float64()) / float64(cuts)
		at := time.Duration(part * part * float64(span))
		time.Sleep(time.Until(begin(n).Add(at)))
		g.PowerCut()
		g.Boot()
		g.Until("the update to end", func(s rig.Status) bool { return s.Update == nil })
		if g.Sh("cat /etc/web.conf") == fmt.Sprint(n) {
			have = n
		}
		t.Logf("cut %d, at %s of %s: the guest has edition %d", n, at.Round(time.Millisecond), span.Round(time.Second), have)
		g.isWholly(have, disk)
	}
}

func (g guest) isWholly(n int, disk string) {
	g.T.Helper()
	g.Await("the service", "systemctl is-active web")
	got := g.Sh(fmt.Sprintf("echo $(cat /etc/web.conf) $(cat /run/serving) $(ls -A /etc/data) $(find /etc/data -type f | wc -l) $(grep -rlx %d /etc/data | wc -l)", n))
	rig.Equal(g.T, "file, service, directories, files, and files of the edition", got, fmt.Sprintf("%d %[1]d %[1]d all %[2]d %[2]d", n, dataFiles))
	rig.Contains(g.T, g.arguments()+" ", fmt.Sprint("edition=", n, " "))
	g.Sh("test $(grep -o edition /proc/cmdline | wc -l) = 1; mcagent verify")
	if disk == vm.OSTree {
		rig.Equal(g.T, "the image, and the deployment that boots next", g.Sh("echo $(cat /usr/lib/demo-version) $(ostree admin status | cut -c1 | head -1 | tr '*' B)"), fmt.Sprint(1+n%2, " B"))
	} else {
		g.Sh(fmt.Sprintf("grep -w edition=%d /boot/grub/grub.cfg", n))
	}
}
