package host

import (
	"os"
	"testing"

	"github.com/mcagent/mcagent/pkg/plan"
)

func TestAnOfflineTreeWithSELinuxIsLabelledAtItsBoot(t *testing.T) {
	for mode, want := range map[string]bool{"enforcing": true, "permissive": true, "disabled": false} {
		dir := t.TempDir()
		if err := os.MkdirAll(dir+"/etc/selinux", 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(dir+"/etc/selinux/config", []byte("# SELINUX=enforcing\nSELINUX="+mode+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		h, err := Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		made := plan.Node{Type: plan.Directory, Mode: 0o755, UID: os.Getuid(), GID: os.Getgid()}
		if err := h.Write(plan.Work{Paths: []plan.PathOp{{Path: "/srv", After: made}}}, nil); err != nil || h.Exists("/.autorelabel") != want {
			t.Errorf("%s: got %v, and the marker is there: %t", mode, err, !want)
		}
		_ = h.Close()
	}
}
