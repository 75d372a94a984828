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
// can be no such view, it leaves them in the program, to run once the files are written.
func (p *preparer) validate() error {
	validators, work := p.proposal.Plan.Validators, p.prog.Work
	if len(validators) == 0 {
		return nil
	}
	if !p.live() {
		p.report(Note, "validators are skipped on an offline tree")
		return nil
	}
	var paths []string
	for _, v := range validators {
		paths = append(paths, v.Paths...)
		// The config may bring the validator itself.
		if slices.ContainsFunc(work.Paths, func(op plan.PathOp) bool { return op.Path == v.Command[0] }) {
			paths = append(paths, v.Command[0])
		}
	}
	scratch := p.store.Path("preview")
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return err
	}
	defer os.Remove(scratch)
	err := p.host.Preview(work, p.proposal.Plan.Blobs, paths, scratch, func() error { return p.runValidators(p.ctx, validators) })
	if errors.Is(err, host.ErrNoPreview) {
		p.report(Warning, err.Error()+"; validators run after the writes instead, and a failure rolls back")
		p.prog.Validators = validators
		return nil
	}
	return p.withOutput(err)
}

// runValidators runs a command with "{}" once for each of its paths, and any other once.
func (e *Engine) runValidators(ctx context.Context, validators []plan.Validator) error {
	for _, v := range validators {
		subjects := v.Paths
		if !slices.ContainsFunc(v.Command, func(arg string) bool { return strings.Contains(arg, "{}") }) {
			subjects = []string{abbreviate(v.Paths)}
		}
		for _, subject := range subjects {
			argv := slices.Clone(v.Command)
			for i := range argv {
				argv[i] = strings.ReplaceAll(argv[i], "{}", subject)
			}
			limited, cancel := context.WithTimeoutCause(ctx, actionTimeout, timedOut(actionTimeout))
			err := e.System.Run(limited, argv...)
			cancel()
			if err != nil {
				return fmt.Errorf("cannot accept %s: its validator failed: %w", subject, err)
			}
		}
	}
	return nil
}

const outputFile = "output.log"

// lineNumber finds the one part of a command's output that cannot be a secret.
const lineNumber = `(?:\bline |/[^\s:]+:)(\d{1,5})[:,]`

// withOutput puts what a failed command printed in a private file, and says
// so in the error. The output itself may quote a secret.
func (e *Engine) withOutput(err error) error {
	var failed *host.CommandError
	if !errors.As(err, &failed) || len(failed.Output) == 0 {
		return err
	}
	if m := regexp.MustCompile(lineNumber).FindSubmatch(failed.Output); m != nil {
		err = fmt.Errorf("%w, at line %s", err, m[1])
	}
	if atomicfile.Write(e.store.Path(outputFile), failed.Output, 0o600) != nil {
		return err
	}
	return fmt.Errorf("%w; its output is in %s", err, path.Join(store.Dir, outputFile))
}
