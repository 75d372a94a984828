// Package validators runs the commands that must accept an update's files.
package validators

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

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

// Applicable is called before any file changes. It leaves out the optional validators
// that fail already, and so can tell nothing about the update, and gives a warning for each.
func (r Runner) Applicable(ctx context.Context, all []plan.Validator) (kept []plan.Validator, warnings []string) {
	for _, v := range all {
		// A command that cannot start may be one that the update brings.
		var exit *exec.ExitError
		if v.Optional && errors.As(r.check(ctx, v), &exit) {
			warnings = append(warnings, fmt.Sprintf("`%s` fails before this update already, so each new file is only checked alone", strings.Join(v.Command, " ")))
		} else {
			kept = append(kept, v)
		}
	}
	return kept, warnings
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
	if !slices.ContainsFunc(v.Command, func(arg string) bool { return strings.Contains(arg, placeholder) }) {
		subjects = []string{r.Describe(v.Paths)}
	}
	for _, subject := range subjects {
		argv := slices.Clone(v.Command)
		for i := range argv {
			argv[i] = strings.ReplaceAll(argv[i], placeholder, subject)
		}
		if err := r.Run(ctx, argv...); err != nil {
			return fmt.Errorf("cannot accept %s: its validator failed: %w", subject, err)
		}
	}
	return nil
}

// Paths lists what the validators' private view must show as the work leaves it.
func Paths(all []plan.Validator, work plan.Work) (paths []string) {
	for _, v := range all {
		paths = append(paths, v.Paths...)
		// The config may bring the validator itself.
		if work.PathOp(v.Command[0]) != nil {
			paths = append(paths, v.Command[0])
		}
	}
	return paths
}
