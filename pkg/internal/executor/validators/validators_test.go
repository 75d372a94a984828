package validators

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/host/system"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/test/rig"
)

var runner = Runner{
	Run: func(ctx context.Context, argv ...string) error {
		if out, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput(); err != nil {
			return &system.CommandError{Program: argv[0], Err: err, Output: out}
		}
		return nil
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

func TestOnlyANewComplaintCountsWhereTheFilesWereBroken(t *testing.T) {
	main := t.TempDir() + "/main"
	// This validator prints its process ID and the file, and fails unless that is empty.
	command := []string{"sh", "-c", `sed "s/^/$$ /" "$0"; test ! -s "$0"`}
	all := []plan.Validator{
		{Command: append(command, "{}"), Paths: []string{main}},
		{Command: append(command, main), Paths: []string{main}, Optional: true},
	}
	const theirs = "/theirs:1: syntax error\n"
	rig.Must(t, os.WriteFile(main, []byte(theirs), 0o600))
	kept, _ := runner.Applicable(t.Context(), all)
	for text, accepted := range map[string]bool{theirs: true, "": true, "/main:2: syntax error\n" + theirs: false, "crashed\n": false} {
		rig.Must(t, os.WriteFile(main, []byte(text), 0o600))
		rig.Equal(t, "with "+text, runner.Check(t.Context(), kept) == nil, accepted)
	}
}

func TestTheViewGrowsByThePathsThatAValidatorMisses(t *testing.T) {
	all := []plan.Validator{{Command: []string{"check"}, Paths: []string{"/etc/main"}}}
	work := plan.Work{Paths: []plan.PathOp{{Path: "/etc/main"}, {Path: "/opt/large"}, {Path: "/srv/included"}}}
	for _, valid := range []bool{true, false} {
		var views []string
		err := InView(all, work, func(paths []string) error {
			if views = append(views, strings.Join(paths, " ")); valid && len(paths) > 1 {
				return nil
			}
			return &system.CommandError{Err: os.ErrInvalid, Output: []byte("/etc/main:1: cannot load /srv/included")}
		})
		rig.Equal(t, "accepted", err == nil, valid)
		rig.Equal(t, "the views", strings.Join(views, ", "), "/etc/main, /etc/main /srv/included")
	}
}
