package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

func (a *app) planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:  "plan",
		RunE: func(*cobra.Command, []string) error { return errors.ErrUnsupported },
	}
	a.addOutputFlag(cmd)
	return cmd
}
