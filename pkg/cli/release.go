package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcagent/mcagent/pkg/internal/daemon"
	"github.com/mcagent/mcagent/pkg/internal/display"
	"github.com/mcagent/mcagent/pkg/internal/executor"
)

func (a *app) releaseCommand() *cobra.Command {
	var f changeFlags
	var restore bool
	cmd := &cobra.Command{
		Use:   "release [--restore]",
		Short: "Stop managing this host, or a cluster",
		Long: `Stop managing the host, and leave its files as they are. With --restore, first
put back what each path and unit was before mcagent touched it, as a config that
declares nothing would. If that needs a reboot, run release again after it.

The state is set aside, not deleted. Stop the daemon first.`,
		Args: cobra.NoArgs,
		RunE: withEngine(a.operatorEngine, func(cmd *cobra.Command, e *executor.Engine) error {
			return a.release(cmd.Context(), e, restore, &f)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&restore, "restore", false, "put the originals back first")
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask first")
	flags.BoolVar(&f.reboot, "reboot", false, rebootUsage)
	a.addIgnoreWindowFlag(cmd)
	a.addOutputFlag(cmd)
	return cmd
}

func (a *app) release(ctx context.Context, e *executor.Engine, restore bool, f *changeFlags) error {
	if daemon.Running(e.Host()) {
		return errors.New("cannot release this host while its daemon runs: stop it first, as with `systemctl disable --now mcagent`")
	}
	status, err := e.Status()
	switch {
	case err != nil:
		return err
	case status.Generation == 0 && status.Update == nil && status.Following == "":
		return a.printReleased("", "mcagent does not manage this host.")
	case restore && status.Generation != 0:
		if done, err := a.restore(ctx, e, f); !done {
			return err
		}
	case a.interactive() && !f.yes && !a.ask(ctx, "Stop managing this host, and leave its files as they are?"):
		return errDeclined
	}
	retired, err := e.Release(ctx)
	if err != nil {
		return err
	}
	return a.printReleased(retired, "Released. The state was moved to "+display.Escape(retired)+".")
}

// restore applies a config that declares nothing. If that does not end at once, it says why.
func (a *app) restore(ctx context.Context, e *executor.Engine, f *changeFlags) (done bool, err error) {
	if err := e.FinishOpen(ctx); err != nil {
		return false, err
	}
	t, err := e.Planner().EmptyTarget()
	if err != nil {
		return false, err
	}
	p, err := e.Planner().Plan(ctx, t)
	if err != nil {
		return false, err
	}
	out, err := a.execute(ctx, e, p, f)
	if err == nil && out.Result == executor.Done {
		return true, nil
	}
	a.warn("the host is not released yet; run this again once `mcagent status` shows no update")
	return false, a.reportPlanned(p, out, err)
}

func (a *app) printReleased(retired, text string) error {
	if a.wantsJSON() {
		return a.printJSON(struct {
			Released bool   `json:"released"`
			State    string `json:"stateDirectory,omitempty"`
		}{true, retired})
	}
	_, err := fmt.Fprintln(a.stdout, text)
	return err
}
