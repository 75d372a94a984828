package validators

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/test/rig"
)

var runner = Runner{
	Run: func(ctx context.Context, argv ...string) error {
		return exec.CommandContext(ctx, argv[0], argv[1:]...).Run()
	},
	MakeDir:  func(dir string) error { return os.MkdirAll(dir, 0o755) },
	Describe: func(paths []string) string { return strings.Join(paths, ", ") },
}

func TestOnlyAnOptionalValidatorThatFailsAlreadyIsSkipped(t *testing.T) {
	for _, tc := range []struct {
		command  string
		optional bool
		kept     int
	}{{"false", true, 0}, {"false", false, 1}, {"true", true, 1}, {"/not/yet/installed", true, 1}} {
		kept, warnings := runner.Applicable(t.Context(), []plan.Validator{{Command: []string{tc.command}, Optional: tc.optional}})
		if len(kept) != tc.kept || len(warnings) != 1-tc.kept {
			t.Errorf("%+v: kept %v, and warned %q", tc, kept, warnings)
		}
	}
}

func TestAValidatorGetsItsDirectoryAndEachPath(t *testing.T) {
	dir := t.TempDir() + "/run"
	v := plan.Validator{Command: []string{"test", "-d", "{}"}, Paths: []string{dir, dir + "/missing"}, Directory: dir}
	err := runner.Check(t.Context(), []plan.Validator{v})
	if err == nil {
		t.Fatal("the second path was accepted")
	}
	rig.Contains(t, err.Error(), "cannot accept "+dir+"/missing:")
}
