package cli

import (
	"fmt"
	"os"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/test/rig"
)

func TestTheHistorySaysWhoChangedWhat(t *testing.T) {
	t.Setenv("SUDO_USER", "ann")
	r := newTree(t)
	r.run(0, "apply", r.config("/etc/motd", "one"))
	r.run(0, "apply", r.config("/etc/issue", "two"))
	r.run(0, "rollback", "1.1")
	rig.Equal(t, "the file", r.read("/etc/motd"), "one")
	entries := runJSON[[]executor.HistoryEntry](r, 0, "history")
	rig.Equal(t, "the first entry, after two prunes", fmt.Sprint(entries[0].Changed), "[{file /etc/motd add}]")
	rig.Equal(t, "the changes of the second", len(entries[1].Changed), 2)
	if os.Geteuid() == 0 {
		rig.Equal(t, "who rolled back", entries[2].By, "ann")
	}
	rig.Contains(t, r.run(0, "history").Stdout, "/etc/issue", entries[2].By, "rollback to 1")
}
