package host

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/test/rig"
)

// planPart plans a mode and an appended line for /etc/file.
func planPart(t *testing.T, h *Host, line string) plan.Work {
	t.Helper()
	blobs := config.MemBlobs{}
	e := config.Entry{Path: "/etc/file", Type: config.File, Mode: new(uint32(0o600)), Append: []config.Content{blobs.Add([]byte(line))}}
	delta, err := plan.Diff(plan.Input{To: &config.Resolved{Entries: []config.Entry{e}, Blobs: blobs}, Facts: plan.Facts{Tree: h.Tree(), IgnoreOwners: true}})
	rig.Must(t, err)
	return delta.Work
}

func TestAWriterOfASharedFileLosesNothing(t *testing.T) {
	h, _ := scratch(t)
	file := h.dir + "/etc/file"
	rig.Must(t, os.WriteFile(file, []byte("1\n"), 0o644))
	work := planPart(t, h, "ours\n")
	open, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND, 0)
	rig.Must(t, err)
	defer open.Close()
	for i, w := range []plan.Work{work, work, work.Reverse(), work.Reverse()} {
		rig.Must(t, h.Write(w, nil))
		fmt.Fprintln(open, i+2)
		if differing, err := h.Differing(w); err != nil || len(differing) > 0 {
			t.Fatalf("after write %d, %q differs: %v", i, differing, err)
		}
		if i == 1 {
			wantFile(t, file, "1\nours\n2\n3\n")
		}
	}
	wantFile(t, file, "1\n2\n3\n4\n5\n")
}

func TestAnEditJustBeforeTheRenameIsKept(t *testing.T) {
	h, _ := scratch(t)
	file := h.dir + "/etc/file"
	rig.Must(t, os.WriteFile(file, []byte("1\n"), 0o644))
	work := planPart(t, h, "ours\n")
	h.Step = func(op, _ string) error {
		if op != "rename" {
			return nil
		}
		return os.WriteFile(file, []byte("1\n2\n"), 0o644)
	}
	rig.Must(t, h.Write(work, nil))
	wantFile(t, file, "1\n2\nours\n")
}

type memorySaver struct {
	saved map[string]string
	err   error
}

func (s *memorySaver) Save(op plan.PathOp, _ plan.Node, content io.Reader) error {
	data, err := io.ReadAll(content)
	s.saved[op.Path] = string(data)
	return errors.Join(err, s.err)
}

func (s *memorySaver) LeftBeside(path, beside string, _ error) { s.saved[path] = beside }

func TestWhatOthersPutInTheWayIsSaved(t *testing.T) {
	h, blobs := scratch(t)
	file, saver := h.dir+"/etc/file", &memorySaver{saved: map[string]string{}}
	work := replace(t, h, blobs, "/etc/file", "ours")
	rig.Must(t, errors.Join(h.WriteSaving(work, blobs, saver), h.WriteSaving(work.Reverse(), blobs, saver)))
	rig.Equal(t, "copies of our own", len(saver.saved), 0)

	rig.Must(t, errors.Join(os.Symlink("theirs", file), h.WriteSaving(work, blobs, saver)))
	rig.Equal(t, "the link", saver.saved["/etc/file"], "theirs")

	saver.err = errors.New("no room")
	rig.Must(t, errors.Join(os.WriteFile(file, []byte("edited"), 0o644), h.WriteSaving(work.Reverse(), blobs, saver)))
	wantFile(t, filepath.Join(h.dir, saver.saved["/etc/file"]), "edited")
	rig.Equal(t, "the file is there", h.Exists("/etc/file"), false)
}

func TestARollbackSkipsAPartWhoseFileIsLost(t *testing.T) {
	h, _ := scratch(t)
	file := h.dir + "/etc/file"
	rig.Must(t, os.WriteFile(file, []byte("1\n"), 0o644))
	back := planPart(t, h, "ours\n").Reverse().Records
	rig.Equal(t, "edits of a file", len(h.WithoutLostParts(back)), 1)
	rig.Must(t, errors.Join(os.Remove(file), os.Mkdir(file, 0o755)))
	rig.Equal(t, "edits of a directory", len(h.WithoutLostParts(back)), 0)
	rig.Must(t, os.RemoveAll(h.dir+"/etc"))
	rig.Equal(t, "edits in a missing directory", len(h.WithoutLostParts(back)), 0)
}
