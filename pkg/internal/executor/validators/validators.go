// Package validators runs the commands that must accept an update's files.
package validators

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/host/system"
	"github.com/mcagent/mcagent/pkg/plan"
)

const placeholder = "{}"

// Runner runs validators on the files that its caller's thread sees.
type Runner struct {
	// Run runs one command, within a time limit.
	Run func(ctx context.Context, argv ...string) error
	// MakeDir makes a directory of the host, if it is missing.
	MakeDir func(dir string) error
	// Describe names some paths in a message.
	Describe func(paths []string) string
}

// Applicable is called before any file changes, so that what is broken already blocks
// nothing. An optional validator that fails now will fail the update only with a new
// complaint. If it names no file in its complaints, it is left out. Each gets a warning.
func (r Runner) Applicable(ctx context.Context, all []plan.Validator) (kept []plan.Validator, warnings []string) {
	var lenient [][]string
	for _, v := range all {
		var err error
		if v.Optional {
			err = r.check(ctx, v)
		}
		// A command that cannot start may be one that the update brings.
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			kept = append(kept, v)
			continue
		}
		consequence := "each new file is only checked alone"
		if v.OldComplaints = complaints(err); len(v.OldComplaints) > 0 {
			kept, lenient, consequence = append(kept, v), append(lenient, v.Command), "only a new complaint counts"
		}
		warnings = append(warnings, fmt.Sprintf("`%s` fails before this update already, so %s", strings.Join(v.Command, " "), consequence))
	}
	// The main file cannot be checked alone, since it includes the others: that is the very same command.
	for i, v := range kept {
		if hasPlaceholder(v) {
			kept[i].Paths = slices.DeleteFunc(slices.Clone(v.Paths), func(file string) bool {
				return slices.ContainsFunc(lenient, func(command []string) bool { return slices.Equal(command, commandFor(v, file)) })
			})
		}
	}
	return kept, warnings
}

// complaints gives a digest of each line of a failed command's output that names a file.
// What comes before the name may be a time or a process ID, and the rest may quote a secret.
func complaints(err error) (digests []string) {
	failed, ok := errors.AsType[*system.CommandError](err)
	if !ok {
		return nil
	}
	for line := range bytes.Lines(failed.Output) {
		if start := bytes.IndexByte(line, '/'); start >= 0 {
			digests = append(digests, config.ContentOf(line[start:]).Digest)
		}
	}
	return digests
}

// failsAsBefore reports whether a validator's failure has nothing but old complaints.
func failsAsBefore(v plan.Validator, err error) bool {
	found := complaints(err)
	_, exited := errors.AsType[*exec.ExitError](err)
	return exited && len(found) > 0 && !slices.ContainsFunc(found, func(digest string) bool { return !slices.Contains(v.OldComplaints, digest) })
}

func hasPlaceholder(v plan.Validator) bool {
	return slices.ContainsFunc(v.Command, func(arg string) bool { return strings.Contains(arg, placeholder) })
}

func commandFor(v plan.Validator, file string) []string {
	argv := slices.Clone(v.Command)
	for i := range argv {
		argv[i] = strings.ReplaceAll(argv[i], placeholder, file)
	}
	return argv
}

// Check runs the validators in order, and stops at the first that fails.
func (r Runner) Check(ctx context.Context, all []plan.Validator) error {
	for _, v := range all {
		if err := r.check(ctx, v); err != nil {
			return err
		}
	}
	return nil
}

// check runs a command with the placeholder once for each of its paths, and any other once.
func (r Runner) check(ctx context.Context, v plan.Validator) error {
	// The directory stays, since its service may start and use it at any moment.
	if v.Directory != "" {
		if err := r.MakeDir(v.Directory); err != nil {
			return fmt.Errorf("cannot make %s for %s: %w", v.Directory, v.Command[0], err)
		}
	}
	subjects := v.Paths
	if !hasPlaceholder(v) {
		subjects = []string{r.Describe(v.Paths)}
	}
	for _, subject := range subjects {
		if err := r.Run(ctx, commandFor(v, subject)...); err != nil && !failsAsBefore(v, err) {
			return fmt.Errorf("cannot accept %s: its validator failed: %w", subject, err)
		}
	}
	return nil
}

// InView calls check with the paths that the validators' private view must show, beside /etc.
// That view hides mounts and costs memory, so it starts small. It grows for as long
// as a validator complains of another path of the work, such as an included file.
func InView(all []plan.Validator, work plan.Work, check func(paths []string) error) error {
	paths := ownPaths(all, work)
	for {
		err := check(paths)
		failed, ok := errors.AsType[*system.CommandError](err)
		if !ok {
			return err
		}
		shown := len(paths)
		for _, op := range work.Paths {
			if !strings.HasPrefix(op.Path, "/etc/") && bytes.Contains(failed.Output, []byte(op.Path)) && !slices.Contains(paths, op.Path) {
				paths = append(paths, op.Path)
			}
		}
		if len(paths) == shown {
			return err
		}
	}
}

func ownPaths(all []plan.Validator, work plan.Work) (paths []string) {
	for _, v := range all {
		paths = append(paths, v.Paths...)
		// The config may bring the validator itself.
		if work.PathOp(v.Command[0]) != nil {
			paths = append(paths, v.Command[0])
		}
	}
	return paths
}
