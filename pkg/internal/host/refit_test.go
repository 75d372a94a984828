package host

import (
	"errors"
	"os"
	"testing"

	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/test/rig"
)

func TestARollbackRestoresOnlyWhatItChangedOfADirectory(t *testing.T) {
	h, _ := scratch(t)
	rig.Must(t, os.Chmod(h.dir+"/etc", 0o711))
	own := func(mode uint32, uid int) plan.Node {
		return plan.Node{Type: plan.Directory, Mode: mode, UID: uid, GID: os.Getgid()}
	}
	change := func(before, after plan.Node) plan.Work {
		return plan.Work{Paths: []plan.PathOp{{Path: "/etc", Before: before, After: after}}}
	}
	for name, c := range map[string]struct {
		update plan.Work
		mode   uint32
		uid    int
	}{
		"the owner":               {change(own(0o755, 70), own(0o755, 71)), 0o711, 70},
		"the mode":                {change(own(0o755, 70), own(0o700, 70)), 0o755, os.Getuid()},
		"the owner, twice":        {change(own(0o755, 70), own(0o755, 71)).Then(change(own(0o711, 71), own(0o711, 72))), 0o711, 70},
		"the mode, and then back": {change(own(0o755, 70), own(0o711, 70)).Then(change(own(0o711, 70), own(0o755, 70))), 0o755, os.Getuid()},
	} {
		back := c.update.Reverse()
		fitted, _ := Refit{Host: h, Whole: back}.Work(back)
		if got := fitted.Paths[0].After; got.Mode != c.mode || got.UID != c.uid {
			t.Errorf("%s: it restores %+v", name, got)
		}
	}
}

func TestARollbackFollowsNoLinkThatAUserCouldHaveMade(t *testing.T) {
	h, blobs := scratch(t)
	rig.Must(t, errors.Join(os.MkdirAll(h.dir+"/srv/app", 0o755), os.WriteFile(h.dir+"/srv/app/file", nil, 0o644)))
	back := replace(t, h, blobs, "/srv/app/file", "ours").Reverse()
	rig.Must(t, errors.Join(os.RemoveAll(h.dir+"/srv/app"), os.Symlink("/etc", h.dir+"/srv/app")))
	for mode, want := range map[os.FileMode]string{0o755: "/etc/file", 0o777: "/srv/app/file"} {
		rig.Must(t, os.Chmod(h.dir+"/srv", mode))
		fitted, _ := Refit{Host: h, Whole: back}.Work(back)
		rig.Equal(t, "the path", fitted.Paths[0].Path, want)
	}
}
