//go:build e2e

package daemon

import (
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestAHalfWrittenFileIsNotReadAndPlainTextStaysOnLoopback(t *testing.T) {
	t.Parallel()
	h := start(t, nil, "")
	h.WriteFile("/etc/mcagent/files/data", "whole", 0o644)
	withLocal := conf("one").Butane("    - {path: /etc/data, contents: {local: data}}\n")
	h.WriteFile(source, withLocal, 0o600)
	h.Reaches("Done", 2)

	// Each first part is valid by itself, and the writer then stalls.
	for i, file := range [][2]string{{source, strings.Replace(withLocal, "one", "two", 1)}, {"/etc/mcagent/files/data", "half\nand half\n"}} {
		h.WriteFile("/root/whole", file[1], 0o600)
		h.Sh(`rm -f /run/rest; systemd-run -q sh -c 'exec >` + file[0] + `; head -n -1 /root/whole; until [ -e /run/rest ]; do sleep 0.05; done; tail -n 1 /root/whole'`)
		s := h.Until("the daemon to wait", func(s rig.Status) bool { return strings.Contains(s.Daemon.Waiting, "still being written") })
		rig.Equal(t, "the generation and the failures", [2]int{s.Generation, s.Daemon.Attempts}, [2]int{2 + i, 0})
		rig.Equal(t, "the file", h.ReadFile("/etc/data"), "whole")
		h.Run("touch", "/run/rest")
		h.Reaches("Done", 3+i)
	}
	rig.Equal(t, "the file", h.ReadFile("/etc/data"), "half\nand half\n")

	h.Sh("mkdir /root/fleet; systemd-run -q -p Type=notify mcagent serve /root/fleet --plaintext --metrics off")
	rig.Equal(t, "the server's address", h.Sh("ss -Htln sport 7447 | awk '{print $4}'"), "127.0.0.1:7447")
}
