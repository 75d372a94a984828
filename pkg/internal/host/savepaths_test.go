package host

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/test/rig"
)

func TestRestorePathsUndoesACommandAndKeepsWhatOthersWrote(t *testing.T) {
	for name, c := range map[string]struct {
		effect                         plan.SideEffect
		before, command, want, warning string
	}{
		"modes below a glob": {
			effect: plan.SideEffect{Path: "/a*", Recursive: true},
			before: "mkdir ab; echo x >ab/f", command: "chmod -R 700 ab", want: "ab d 755, ab/f f 644, x",
		},
		"a new file and its parents": {
			effect: plan.SideEffect{Path: "/a/b/f", Makes: plan.File, Text: "x"}, command: "mkdir -p a/b; printf x >a/b/f",
		},
		"a new file that a service has written": {
			effect: plan.SideEffect{Path: "/a/f", Makes: plan.File, Text: "x"}, command: "mkdir a; printf y >a/f", want: "a d 755, a/f f 644, y",
		},
		"a copy": {
			effect: plan.SideEffect{Path: "/b", Source: "/a"}, before: "mkdir a; echo x >a/f", command: "cp -r a b", want: "a d 755, a/f f 644, x",
		},
		"a file that was emptied": {
			effect: plan.SideEffect{Path: "/f", Makes: plan.File, Overwrites: true}, before: "echo old >f", command: ": >f", want: "f f 644, old",
		},
		"one that was written since": {
			effect: plan.SideEffect{Path: "/f", Makes: plan.File, Overwrites: true}, before: "echo old >f", command: "echo new >f",
			want: "f f 644, f.mcagent-old f 644, new, old", warning: "/f.mcagent-old",
		},
		"a tree that a link replaced": {
			effect: plan.SideEffect{Path: "/a", Makes: plan.Symlink, Replaces: true},
			before: "mkdir -m 750 a; echo x >a/f", command: "rm -r a; ln -s b a", want: "a d 750, a/f f 644, x",
		},
		"another file in the saved one's place": {
			effect: plan.SideEffect{Path: "/f"}, before: "touch f g; chmod 600 g", command: "ln -f g f", want: "f f 600, g f 600",
		},
	} {
		t.Run(name, func(t *testing.T) {
			h, err := Open(t.TempDir())
			rig.Must(t, err)
			defer h.Close()
			sh := func(script string) string {
				cmd := exec.CommandContext(t.Context(), "sh", "-ec", "umask 022; "+script)
				cmd.Dir = h.Dir()
				out, err := cmd.Output()
				rig.Must(t, err)
				return strings.ReplaceAll(strings.TrimSpace(string(out)), "\n", ", ")
			}
			sh(c.before)
			saved, err := h.SavePaths(nil, []plan.SideEffect{c.effect})
			rig.Must(t, err)
			sh(c.command)
			// A second update that saves the same paths keeps their first state.
			saved, err = h.SavePaths(saved, []plan.SideEffect{{Path: c.effect.Path}})
			rig.Must(t, err)
			for range 2 {
				result := h.RestorePaths(saved)
				if notes := strings.Join(result.Notes, ""); len(result.Errors) > 0 || (notes == "") != (c.warning == "") || !strings.Contains(notes, c.warning) {
					t.Errorf("got %+v", result)
				}
			}
			rig.Equal(t, "the tree", sh(`find . -mindepth 1 -printf '%P %y %m\n' | LC_ALL=C sort; find . -type f | LC_ALL=C sort | xargs -r cat`), c.want)
		})
	}
}
