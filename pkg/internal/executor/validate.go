package executor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"

	"github.com/mcagent/mcagent/pkg/internal/atomicfile"
	"github.com/mcagent/mcagent/pkg/internal/executor/validators"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/internal/host/system"
	"github.com/mcagent/mcagent/pkg/internal/secret"
	"github.com/mcagent/mcagent/pkg/internal/store"
)

// validate runs the validators on a private view of the new files. Where there
// can be no such view, it leaves them in the program, to run once the files are written.
func (p *preparer) validate() error {
	if len(p.proposal.Plan.Validators) == 0 || p.prog.PackagesDue() {
		return nil
	}
	if !p.live() {
		p.report(Note, "validators are skipped on an offline tree")
		return nil
	}
	all, warnings := p.validators().Applicable(p.ctx, p.proposal.Plan.Validators)
	for _, text := range warnings {
		p.report(Warning, text)
	}
	scratch, work := p.store.Path("preview"), p.proposal.Plan.WholeWork()
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return err
	}
	defer os.Remove(scratch)
	err := validators.InView(all, work, func(paths []string) error {
		return p.host.Preview(work, p.proposal.Plan.Blobs, paths, scratch, func() error { return p.validators().Check(p.ctx, all) })
	})
	if errors.Is(err, host.ErrNoPreview) {
		p.report(Warning, err.Error()+"; validators run after the writes instead, and a failure rolls back")
		p.prog.Validators = all
		return nil
	}
	return p.withOutput(err)
}

func (e *Engine) validators() validators.Runner {
	run := func(ctx context.Context, argv ...string) error {
		ctx, cancel := context.WithTimeoutCause(ctx, actionTimeout, timedOut(actionTimeout))
		defer cancel()
		return e.System.Run(ctx, argv...)
	}
	return validators.Runner{Run: run, MakeDir: e.host.MakeDir, Describe: abbreviate}
}

const outputFile = "output.log"

// lineNumber finds the one part of a command's output that cannot be a secret.
const lineNumber = `(?:\bline |/[^\s:]+:)(\d{1,5})[:,]`

// withOutput puts what a failed command printed in a private file, and says
// so in the error. The output itself may quote a secret, so a host with secrets seals it.
func (e *Engine) withOutput(err error) error {
	var failed *system.CommandError
	if !errors.As(err, &failed) || len(failed.Output) == 0 {
		return err
	}
	if m := regexp.MustCompile(lineNumber).FindSubmatch(failed.Output); m != nil {
		err = fmt.Errorf("%w, at line %s", err, m[1])
	}
	name, advice := outputFile, "its output is in %s"
	if e.store.Key.Exists() {
		name, advice = outputFile+secret.Suffix, "for its output, run `mcagent unseal %s`"
	}
	output, errSeal := e.store.Key.Seal(failed.Output)
	if errSeal != nil || atomicfile.Write(e.store.Path(name), output, 0o600) != nil {
		return err
	}
	return fmt.Errorf("%w; "+advice, err, path.Join(store.Dir, name))
}
