package test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/mcagent/mcagent/test/rig"
)

// TestScripts runs each story in scripts/. Each has a tree, root/, with the
// accounts root and core, and these commands:
//
//	on STATUS ARG...   run mcagent on the tree, and expect that exit status
//	dry STATUS ARG...  the same with no tree
//	is PATH TEXT       expect a type and mode, such as "file 0644", "link TARGET" or "absent"
func TestScripts(t *testing.T) {
	binary := rig.Binary(t)
	run := func(more ...string) func(*testscript.TestScript, bool, []string) {
		return func(ts *testscript.TestScript, _ bool, args []string) {
			status := 0
			err := ts.Exec(binary, append(args[1:], more...)...)
			if exit, ok := errors.AsType[*exec.ExitError](err); ok {
				status = exit.ExitCode()
			}
			if strconv.Itoa(status) != args[0] {
				ts.Fatalf("got exit status %d (%v), want %s", status, err, args[0])
			}
		}
	}
	testscript.Run(t, testscript.Params{
		Dir: "scripts",
		Setup: func(env *testscript.Env) error {
			env.Setenv("EXAMPLES", filepath.Join(rig.Repo(t), "templates/examples"))
			env.Setenv("TESTDATA", filepath.Join(rig.Repo(t), "test/testdata"))
			root := filepath.Join(env.WorkDir, "root")
			writeAccounts(t, root, "core")
			// An archive's files would have the umask's mode, and the plan shows only what anyone may read.
			return exec.Command("chmod", "-R", "u=rwX,go=rX", root).Run()
		},
		Condition: func(name string) (bool, error) { return name == "root" && os.Geteuid() == 0, nil },
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"on":  run("--root", "root"),
			"dry": run(),
			"is": func(ts *testscript.TestScript, _ bool, args []string) {
				if got := describe(ts.MkAbs(args[0])); !strings.HasPrefix(got+" ", args[1]+" ") {
					ts.Fatalf("%s is %s, want %s", args[0], got, args[1])
				}
			},
		},
	})
}
