package boot

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/test/rig"
)

// scratch is a tree that passes for a running host. Its programs are the scripts
// in its /usr/bin, which run in the tree as their working directory.
type scratch struct {
	*host.Host
	*Manager
	t      *testing.T
	active []string
	// tools are stand-ins that take the place of a script.
	tools map[string]func(args []string) (string, error)
}

func newScratch(t *testing.T, files rig.Files) *scratch {
	t.Helper()
	t.Parallel()
	h, err := host.Open(t.TempDir())
	rig.Must(t, err)
	t.Cleanup(func() { _ = h.Close() })
	s := &scratch{Host: h, t: t, tools: map[string]func([]string) (string, error){}}
	s.Manager = New(s, store.New(filepath.Join(h.Dir(), "var/lib/mcagent")), func() (string, error) { return "", nil })
	for path, text := range files {
		s.write(path, text)
	}
	return s
}

func (*scratch) Live() bool                                      { return true }
func (*scratch) Sync()                                           {}
func (s *scratch) ActiveUnits(context.Context) ([]string, error) { return s.active, nil }

func (s *scratch) Output(ctx context.Context, argv ...string) ([]byte, error) {
	if tool := s.tools[argv[0]]; tool != nil {
		out, err := tool(argv[1:])
		return []byte(out), err
	}
	var stderr strings.Builder
	// Through sh, since a script that was just written may still be open in another test's child.
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-e", "usr/bin/" + argv[0]}, argv[1:]...)...)
	cmd.Dir, cmd.Stderr = s.Dir(), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%v: %w: %s", argv, err, &stderr)
	}
	return out, err
}

func (s *scratch) Follow(ctx context.Context, _ func(string), argv ...string) error {
	_, err := s.Output(ctx, argv...)
	return err
}

func (s *scratch) write(path, text string) {
	s.t.Helper()
	rig.Must(s.t, os.MkdirAll(filepath.Dir(s.Dir()+path), 0o755))
	rig.Must(s.t, os.WriteFile(s.Dir()+path, []byte(text), 0o755))
}

func (s *scratch) has(path, want string) {
	s.t.Helper()
	got, err := read(s, path)
	rig.Must(s.t, err)
	rig.Equal(s.t, path, got, want)
}

func (s *scratch) install(name string, tool func(args []string) (string, error)) {
	s.t.Helper()
	s.write("/usr/bin/"+name, "exit 1")
	s.tools[name] = tool
}

func (s *scratch) prepare(from, to config.OS) (json.RawMessage, error) {
	return s.Prepare(s.t.Context(), plan.OSChange{From: from, To: to}, func(string) {})
}

// change prepares and applies.
func (s *scratch) change(from, to config.OS) json.RawMessage {
	s.t.Helper()
	r, err := s.prepare(from, to)
	rig.Must(s.t, err)
	rig.Must(s.t, s.Apply(s.t.Context(), r))
	return r
}

func arguments(line string) config.OS {
	return config.OS{KernelArguments: config.SplitKernelArguments(line)}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	rig.Contains(t, fmt.Sprint(err), parts...)
}
