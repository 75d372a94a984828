package cli

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/internal/revocation"
)

func (a *app) historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [--pool NAME]",
		Short: "List the generations that rollback can return to",
		Long: `List the generations that are kept, oldest first. The last is the one that the
host has.

With --pool, list the renders of a cluster's or a fleet's pool: when each was made,
from whose edits, what it changed, and whether the pool completed it.`,
		Args: cobra.NoArgs,
		RunE: withEngine(a.engine, func(_ *cobra.Command, e *executor.Engine) error {
			records, err := e.History()
			keyEdits := revocation.Read(e.Store()).Log
			switch {
			case err != nil:
				return err
			case a.wantsJSON():
				return a.printJSON(withKeyEdits(records, keyEdits))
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
			if err := a.printTable([]string{"GENERATION", "APPLIED", "SOURCE", "CONFIG", "CHANGES", "DISRUPTION", "NOTE"}, rows); err != nil {
				return err
			}
			return a.printKeyEdits(keyEdits)
		}),
	}
	a.addOutputFlag(cmd)
	return a.withPoolForms(cmd, a.printPoolHistory)
}
