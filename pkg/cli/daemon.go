package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/mcagent/mcagent/pkg/internal/daemon"
	"github.com/mcagent/mcagent/pkg/internal/update"
)

func (a *app) daemonCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "daemon",
		Short: "Keep this host on the configs of a directory, a cluster or a server",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.runDaemon(cmd, nil) },
	}
	cmd.Flags().String("listen", "", "serve metrics and health on `address`, or \"off\"; overrides the settings")
	cmd.Flags().Bool("observe-only", false, "plan and report, but change nothing")
	return cmd
}

// runDaemon runs the daemon in the mode that open gives. A form of the command
// for another source calls it from addForm.
func (a *app) runDaemon(_ *cobra.Command, _ func(*update.Engine) (daemon.Mode, error)) error {
	return errors.ErrUnsupported
}

func (a *app) retryCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "retry",
		Short: "Make the daemon try again now",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return errors.ErrUnsupported },
	}
}
