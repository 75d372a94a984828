package executor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/atomicfile"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
)

// validate runs the validators on a private view of the new files. Where there
// can be no such view, it gives them back, to run once the files are written.
func (r *runner) validate(p *plan.Plan, say func(EventKind, string)) (late []plan.Validator, err error) {
	if len(p.Validators) == 0 {
		return nil, nil
	}
	if !r.live() {
		say(Note, "validators are skipped on an offline tree")
		return nil, nil
	}
	var paths []string
	for _, v := range p.Validators {
		paths = append(paths, v.Paths...)
		// The config may bring the validator itself.
		if slices.ContainsFunc(p.Work.Paths, func(op plan.PathOp) bool { return op.Path == v.Command[0] }) {
			paths = append(paths, v.Command[0])
		}
	}
	scratch := r.store.Path("preview")
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(scratch) }()
	var verdict error
	err = r.host.Preview(p.Work, p.Blobs, paths, scratch, func() error {
		verdict = r.runValidators(p.Validators)
		return nil
	})
	if errors.Is(err, host.ErrNoPreview) {
		say(Warning, err.Error()+"; validators run after the writes instead, and a failure rolls back")
		return p.Validators, nil
	}
	return nil, errors.Join(err, r.withOutput(verdict))
}

func (r *runner) runValidators(validators []plan.Validator) error {
	for _, v := range validators {
		if !slices.ContainsFunc(v.Command, func(arg string) bool { return strings.Contains(arg, "{}") }) {
			if err := r.runValidator(v.Command, some(v.Paths)); err != nil {
				return err
			}
			continue
		}
		for _, p := range v.Paths {
			argv := slices.Clone(v.Command)
			for i := range argv {
				argv[i] = strings.ReplaceAll(argv[i], "{}", p)
			}
			if err := r.runValidator(argv, p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *runner) runValidator(argv []string, subject string) error {
	ctx, cancel := context.WithTimeoutCause(r.ctx, actionTimeout, timedOut(actionTimeout))
	defer cancel()
	if err := r.System.Run(ctx, argv...); err != nil {
		return fmt.Errorf("cannot accept %s: its validator failed: %w", subject, err)
	}
	return nil
}

const outputFile = "output.log"

// lineNumber finds the one part of a complaint that cannot be a secret.
const lineNumber = `(?:\bline |/[^\s:]+:)(\d{1,5})[:,]`

// withOutput puts what a failed command printed in a private file, and says
// so in the error. The output itself may quote a secret.
func (r *runner) withOutput(err error) error {
	var failed *host.CommandError
	if !errors.As(err, &failed) || len(failed.Output) == 0 {
		return err
	}
	if m := regexp.MustCompile(lineNumber).FindSubmatch(failed.Output); m != nil {
		err = fmt.Errorf("%w, at line %s", err, m[1])
	}
	if atomicfile.Write(r.store.Path(outputFile), failed.Output, 0o600) != nil {
		return err
	}
	return fmt.Errorf("%w; its output is in %s", err, path.Join(store.Dir, outputFile))
}
