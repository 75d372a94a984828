// Package test drives the built binary on scratch trees. It needs no root.
package test

import (
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/test/rig"
)

// runner runs mcagent with an environment that holds only env.
type runner struct {
	t   *testing.T
	env []string
}

func (r *runner) command(args ...string) *exec.Cmd {
	cmd := exec.Command(rig.Binary(r.t), args...)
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

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func writeFile(t *testing.T, path, text string, mode fs.FileMode) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), mode))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
