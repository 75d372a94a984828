package cli

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
)

func (a *app) historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history",
		Short: "List the generations that rollback can return to",
		Long:  "List the generations that are kept, oldest first. The last is the one that the host has.",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			e, err := a.engine()
			if err != nil {
				return err
			}
			records, err := e.History()
			switch {
			case err != nil:
				return err
			case a.wantsJSON():
				return a.printJSON(records)
			case len(records) == 0:
				_, err := fmt.Fprintln(a.stdout, "No config has been applied.")
				return err
			}
			rows := make([][]string, len(records))
			for i, r := range records {
				rows[i] = []string{
					strconv.FormatUint(r.Generation, 10), showTime(r.Time), r.Source, r.Name,
					strconv.Itoa(r.Changes), r.Disruption.String(), r.Note,
				}
			}
			return a.printTable([]string{"GENERATION", "APPLIED", "SOURCE", "CONFIG", "CHANGES", "DISRUPTION", "NOTE"}, rows)
		},
	}
	a.addOutputFlag(cmd)
	return cmd
}
