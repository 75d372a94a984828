package host

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/test/rig"
)

func TestAnInterruptedEditInPlaceEndsWhole(t *testing.T) {
	const with, without = "1\nours\nother\nother\n", "1\nother\nother\n"
	killed := errors.New("killed")
	for _, c := range []struct{ adds, step string }{
		{"removes", "edit"}, {"removes", "overwrite"}, {"removes", "truncate"}, {"adds", "edit"}, {"adds", "grow"}, {"adds", "overwrite"},
	} {
		for _, then := range []string{"goes on", "turns back", "goes on with the writer gone", "was only raced"} {
			t.Run(fmt.Sprint(c, " ", then), func(t *testing.T) {
				h, _ := scratch(t)
				file := h.dir + "/etc/file"
				rig.Must(t, os.WriteFile(file, []byte("1\n"), 0o644))
				work, from, to := planPart(t, h, "ours\n").Reverse(), with, without
				work.Records[0].Blocks[0].Follows = config.ContentOf([]byte("1\n"))
				if c.adds == "adds" {
					work, from, to = work.Reverse(), to, from
				}
				rig.Must(t, os.WriteFile(file, []byte(from), 0o644))
				writer, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND, 0)
				rig.Must(t, err)
				defer writer.Close()
				h.Step = func(op, _ string) error {
					if op != c.step {
						return nil
					}
					h.Step = nil
					if fmt.Fprintln(writer, "other"); then == "was only raced" {
						return nil
					}
					return killed
				}
				if err := h.Write(work, nil); errors.Is(err, killed) == (then == "was only raced") {
					t.Fatalf("got %v", err)
				}
				switch then {
				case "turns back":
					work, to = work.Reverse(), from
				case "goes on with the writer gone":
					rig.Must(t, writer.Close())
				}
				rig.Must(t, h.Write(work, nil))
				wantFile(t, file, to+"other\n")
				names, err := h.Tree().List("/etc")
				rig.Must(t, err)
				rig.Equal(t, "the directory", strings.Join(names, " "), "file")
			})
		}
	}
}

func TestATornWriteIsToldFromWhatOthersWrote(t *testing.T) {
	long := strings.Repeat("o", 2*tornAt) + "\n"
	for name, c := range map[string]struct {
		stage                   editStage
		old, edited, text, want string
	}{
		"half overwritten":             {overwriting, "ours\nab\n", "ab\n", "ab\ns\nab\ncd\n", "ab\ncd\n"},
		"only its end overwritten":     {overwriting, "ours\nab\n", "ab\n", "ours   \n", "ab\n"},
		"rewritten by someone":         {overwriting, "ours\nab\n", "ab\n", "all of it new\n", "all of it new\n"},
		"truncated, and appended to":   {truncating, "ab\nab\n", "cd\n", "cd\nab\n", "cd\nab\n"},
		"half appended":                {growing, "", "ours\n", "ou", "ours\n"},
		"torn, and appended to":        {growing, "", long, long[:tornAt] + "other\n", long + "other\n"},
		"not appended, but by another": {growing, "", "ours\n", "other\n", "ours\nother\n"},
	} {
		e := inPlaceEdit{Head: config.ContentOf(nil), Old: []byte(c.old), New: []byte(c.edited)}
		rig.Equal(t, name, string(e.completed(c.stage, []byte(c.text))), c.want)
	}
}
