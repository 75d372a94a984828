package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

func (a *app) releaseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:  "release",
		RunE: func(*cobra.Command, []string) error { return errors.ErrUnsupported },
	}
	a.addOutputFlag(cmd)
	return cmd
}
