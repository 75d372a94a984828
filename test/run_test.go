// Package test drives the built binary on scratch trees. It needs no root.
package test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/test/rig"
)

// testingT is what a test and a property's run have in common.
type testingT interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

func newRunner(t *testing.T, env ...string) *runner { return &runner{t, rig.Binary(t), env} }

// runner runs mcagent with an environment that holds only env.
type runner struct {
	t      testingT
	binary string
	env    []string
}

func (r *runner) command(args ...string) *exec.Cmd {
	cmd := exec.Command(r.binary, args...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, r.env...)
	return cmd
}

// run fails the test unless mcagent exits with status.
func (r *runner) run(status int, args ...string) (stdout, stderr string) {
	r.t.Helper()
	var out, errs strings.Builder
	cmd := r.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != status {
		r.t.Fatalf("mcagent %s: %v, want exit status %d\n%s%s", strings.Join(args, " "), err, status, &out, &errs)
	}
	return out.String(), errs.String()
}

func (r *runner) plan(args ...string) (p plan.Plan) {
	r.t.Helper()
	stdout, _ := r.run(0, append([]string{"plan", "-o", "json"}, args...)...)
	must(r.t, json.Unmarshal([]byte(stdout), &p))
	return p
}

// writeAccounts gives a tree the account root, and the named ones.
func writeAccounts(t testingT, root string, names ...string) {
	var passwd, group, shadow strings.Builder
	for i, name := range append([]string{"root"}, names...) {
		id, home := 999+i, "/home/"+name
		if name == "root" {
			id, home = 0, "/root"
		}
		fmt.Fprintf(&passwd, "%s:x:%d:%[2]d::%s:/bin/sh\n", name, id, home)
		fmt.Fprintf(&group, "%s:x:%d:\n", name, id)
		fmt.Fprintf(&shadow, "%s:*:19000:0:99999:7:::\n", name)
	}
	writeFile(t, root+"/etc/passwd", passwd.String(), 0o644)
	writeFile(t, root+"/etc/group", group.String(), 0o644)
	writeFile(t, root+"/etc/shadow", shadow.String(), 0o600)
}

func readFile(t testingT, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func writeFile(t testingT, path, text string, mode fs.FileMode) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), mode))
}

func must(t testingT, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
