//go:build e2e

package transaction

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestRestartAndRollback(t *testing.T) {
	h := start(t, rig.Options{})
	pid := h.Property("web.service", "MainPID")
	h.apply(0, conf("new"))
	if h.want("Done", "new"); h.Property("web.service", "MainPID") == pid {
		t.Error("the service has its old process")
	}

	rig.Contains(t, h.apply(1, conf("broken")), "cannot restart web.service", "rolled back")
	h.want("Degraded", "new")
	rig.Contains(t, h.apply(1, conf("flaps")), "health check of web.service", "rolled back")
	h.want("Degraded", "new")
	rig.Contains(t, h.apply(1, conf("hangs").With("/etc/impatient.conf", "")), "did not end within", "rolled back")
	h.want("Degraded", "new")

	// A new unit that cannot start leaves nothing behind.
	const list = "find /etc /srv -printf '%p %y %m %l\\n' | sort; systemctl list-units --all --plain --no-legend 'extra*'"
	before := h.Sh(list)
	config := h.stage("extra", conf("new").With("/srv/extra/file", "x"), `systemd:
  units:
    - name: extra.service
      enabled: true
      contents: "[Service]\nType=exec\nExecStart=/no/such/program\n[Install]\nWantedBy=multi-user.target\n"
`)
	rig.Contains(t, h.Mcagent(1, "apply", "--yes", config), "extra.service", "rolled back")
	if h.want("Degraded", "new"); h.Sh(list) != before {
		t.Errorf("the host had\n%s\nand has\n%s", before, h.Sh(list))
	}

	h.apply(0, conf("new"))
	h.want("Done", "new")
	h.Mcagent(0, "rollback", "--yes")
	if s := h.want("Done", "old"); s.Generation != 3 {
		t.Errorf("the rollback is generation %d", s.Generation)
	}
}

func TestAnUpdateOutlivesItsTerminal(t *testing.T) {
	h := start(t, rig.Options{})
	for _, signal := range []string{"HUP", "KILL"} {
		h.Sh(fmt.Sprintf(`rm -f /run/go
			mcagent apply --yes %s >/dev/null 2>&1 &
			until grep -q held /run/serving; do sleep 0.02; done
			kill -%s $!; touch /run/go`, h.stage("held", conf("held")), signal))
		h.want("Done", "held")
		h.apply(0, conf("old"))
	}
}

// Each kill comes a random time after the update has shown its first phase.
func TestKilledAtRandomMoments(t *testing.T) {
	h := start(t, rig.Options{})
	const count = 200
	random := rand.New(rand.NewPCG(1, 2))
	version := func(text string) rig.Files {
		declared := conf(text)
		for i := range count {
			declared[fmt.Sprintf("/etc/data/%s/%d", []string{"all", text}[i%2], i)] = text
		}
		return declared
	}
	h.apply(0, version("v0"))
	have, cut := "v0", 0
	for round := 1; round <= 16; round++ {
		next := fmt.Sprint("v", round)
		if round%4 == 0 {
			next = "broken"
		}
		out := h.Sh(fmt.Sprintf(`: >/run/apply.log; mcagent apply --yes %s >/run/apply.log 2>&1 &
			until grep -q prepare /run/apply.log; do sleep 0.005; done
			sleep %.3f; kill -9 $! || true; wait $! || echo $?`, h.stage("next", version(next)), random.Float64()*random.Float64()*0.6))
		if strings.HasSuffix(out, "137") {
			cut++
		}
		if round%2 == 0 {
			h.Exec("mcagent", "resume")
		}
		state := h.awaitIdle().State
		if h.ReadFile("/etc/web.conf") == next && next != "broken" {
			have = next
		}
		h.want(state, have)
		want := fmt.Sprintf("%d %d all %s", count, count, have)
		if got := h.Sh("echo $(find /etc/data -type f | wc -l) $(grep -rlx " + have + " /etc/data | wc -l) $(ls -A /etc/data)"); got != want {
			t.Fatalf("round %d: files, files of %s, and directories: got %s, want %s", round, have, got, want)
		}
		h.Mcagent(0, "verify")
	}
	if cut < 8 {
		t.Errorf("only %d updates were cut short", cut)
	}
}

// No guard runs yet when the first of its files appears.
func TestKilledWhileItInstallsTheGuard(t *testing.T) {
	h := start(t, rig.Options{})
	h.awaitIdle()
	have := "old"
	for try := range 20 {
		next := fmt.Sprint("v", try)
		h.Sh(fmt.Sprintf(`mcagent apply --yes %s >/dev/null 2>&1 &
			until set -- /etc/systemd/system/.mcagent-*; [ -e "$1" ] || [ ! -e /proc/$!/exe ]; do :; done
			kill -9 $! || true; wait $! || true`, h.stage("next", conf(next))))
		unguarded := h.Exec("sh", "-ec", `set -- /etc/systemd/system/.mcagent-*; [ -e "$1" ]; ! systemctl is-active mcagent-guard.service`).Code == 0
		if h.awaitIdle(); h.ReadFile("/etc/web.conf") == next {
			have = next
		}
		h.want("Done", have)
		h.Await("the guard's units to be forgotten", `test -z "$(ls /run/systemd/transient | grep mcagent)"`)
		if unguarded {
			return
		}
	}
	t.Error("no kill came in time")
}
