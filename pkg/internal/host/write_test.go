package host

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/test/rig"
)

func scratch(t *testing.T) (*Host, config.MemBlobs) {
	t.Helper()
	h, err := Open(t.TempDir())
	rig.Must(t, err)
	t.Cleanup(func() { h.Close() })
	rig.Must(t, os.Mkdir(h.dir+"/etc", 0o755))
	return h, config.MemBlobs{}
}

// replace gives the work that puts text in place of whatever is at path.
func replace(t *testing.T, h *Host, blobs config.MemBlobs, path, text string) plan.Work {
	t.Helper()
	before, err := h.Tree().Inspect(path)
	rig.Must(t, err)
	if old, err := os.ReadFile(h.dir + path); err == nil {
		blobs.Add(old)
	}
	after := plan.Node{Type: plan.File, Mode: 0o644, Content: blobs.Add([]byte(text))}
	return plan.Work{Paths: []plan.PathOp{{Path: path, Before: before, After: after}}}
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Fatalf("%s holds %q, %v; want %q", path, got, err, want)
	}
}

func TestLinksResolveInsideTheRoot(t *testing.T) {
	h, _ := scratch(t)
	for link, target := range map[string]string{"/home": "var/home", "/abs": "/etc", "/up": "../../..", "/loop": "loop"} {
		rig.Must(t, os.Symlink(target, h.dir+link))
	}
	for path, want := range map[string]string{"/home/a": "/var/home/a", "/abs/a": "/etc/a", "/up/etc/a": "/etc/a"} {
		if got, err := h.Resolve(path); got != want || err != nil {
			t.Errorf("%s leads to %s, %v; want %s", path, got, err, want)
		}
	}
	if _, err := h.Resolve("/loop/a"); !errors.Is(err, unix.ELOOP) {
		t.Errorf("got %v", err)
	}
}

func TestALinkPlantedAfterPlanningRedirectsNothing(t *testing.T) {
	h, blobs := scratch(t)
	rig.Must(t, errors.Join(os.Mkdir(h.dir+"/user", 0o755), os.WriteFile(h.dir+"/etc/file", []byte("the system's"), 0o600)))
	work := replace(t, h, blobs, "/user/file", "new")

	for _, name := range []string{"file", tempName("file")} {
		rig.Must(t, os.Symlink("../etc/file", h.dir+"/user/"+name))
	}
	rig.Must(t, h.Write(work, blobs))
	wantFile(t, h.dir+"/user/file", "new")

	rig.Must(t, errors.Join(os.RemoveAll(h.dir+"/user"), os.Symlink("etc", h.dir+"/user")))
	if err := h.Write(work, blobs); err == nil {
		t.Error("it wrote through a parent that had become a link")
	}
	rig.Must(t, h.Write(work.Reverse(), blobs))
	wantFile(t, h.dir+"/etc/file", "the system's")
}

func TestTheReverseRestoresModeAndAttributes(t *testing.T) {
	h, blobs := scratch(t)
	path := h.dir + "/etc/file"
	rig.Must(t, errors.Join(os.WriteFile(path, []byte("old"), 0o600), unix.Chmod(path, 0o4750)))
	if err := unix.Setxattr(path, "user.note", []byte("kept"), 0); err != nil {
		t.Skip("no extended attributes here:", err)
	}
	work := replace(t, h, blobs, "/etc/file", "new")
	rig.Must(t, errors.Join(h.Write(work, blobs), h.Write(work.Reverse(), blobs)))
	wantFile(t, path, "old")
	if n, err := h.Tree().Inspect("/etc/file"); err != nil || n.Mode != 0o4750 || string(n.Xattrs["user.note"]) != "kept" {
		t.Errorf("got %+v, %v", n, err)
	}
}

func TestAnImmutableFileIsFoundBeforeAnyWrite(t *testing.T) {
	h, blobs := scratch(t)
	path := h.dir + "/etc/file"
	rig.Must(t, os.WriteFile(path, []byte("old"), 0o600))
	if err := exec.Command("chattr", "+i", path).Run(); err != nil {
		t.Skip("cannot make a file immutable here:", err)
	}
	t.Cleanup(func() { rig.Must(t, exec.Command("chattr", "-i", path).Run()) })
	work := replace(t, h, blobs, "/etc/file", "new")
	if err := h.CheckWritable(work); err == nil || !strings.Contains(err.Error(), "/etc/file: it is immutable") {
		t.Errorf("got %v", err)
	}
	// Made immutable after that check, it fails the write and leaves nothing to undo.
	if err := h.Write(work, blobs); !errors.Is(err, unix.EPERM) {
		t.Errorf("got %v", err)
	}
	rig.Must(t, h.Write(work.Reverse(), blobs))
	if names, _ := os.ReadDir(h.dir + "/etc"); len(names) != 1 {
		t.Errorf("the directory has %v", names)
	}
}

func TestAPreviewIsSeenByNobodyElse(t *testing.T) {
	h, blobs := scratch(t)
	rig.Must(t, os.WriteFile(h.dir+"/etc/file", []byte("old"), 0o600))
	var seen []byte
	err := h.Preview(replace(t, h, blobs, "/etc/file", "new"), blobs, nil, t.TempDir(), func() (err error) {
		seen, err = exec.Command("cat", h.dir+"/etc/file").Output()
		return err
	})
	if errors.Is(err, ErrNoPreview) {
		t.Skip(err)
	}
	if rig.Must(t, err); string(seen) != "new" {
		t.Errorf("the command saw %q", seen)
	}
	wantFile(t, h.dir+"/etc/file", "old")
}

func TestOnlyOurOwnDirectoryIsClearedFromATemporaryName(t *testing.T) {
	h, blobs := scratch(t)
	work := replace(t, h, blobs, "/etc/a", "new")
	temp := h.dir + "/etc/" + tempName("a")
	rig.Must(t, os.MkdirAll(temp+"/deep", 0o755))
	rig.Must(t, os.Symlink(h.dir, temp+"/deep/link"))
	rig.Must(t, os.Chmod(temp, 0o755))
	if err := h.Write(work, blobs); err == nil || !h.Staged("/etc/a") {
		t.Fatalf("got %v, and someone else's directory may be gone", err)
	}
	rig.Must(t, os.Chmod(temp, 0o700))
	rig.Must(t, h.Write(work, blobs))
	wantFile(t, h.dir+"/etc/a", "new")
}
