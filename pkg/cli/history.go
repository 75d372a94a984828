package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/internal/revocation"
	"github.com/mcagent/mcagent/pkg/internal/shortlist"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/policy"
)

func (a *app) historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [--pool NAME]",
		Short: "List the generations that rollback can return to",
		Long: `List the generations that are kept, oldest first. The last is the one that the
host has. Entries that share a number, as after a hold, are named 6.1, 6.2 and so on.
The table names the first few changes of each, and the JSON all.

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
			names := make([]string, len(records))
			for i, r := range records {
				names[i] = r.Entry
			}
			rows := make([][]string, len(records))
			for i, r := range records {
				rows[i] = []string{
					store.ShortName(names, i), showTime(r.Time), r.Source, cmp.Or(r.By, "-"), r.Name,
					strconv.Itoa(r.Changes), r.Disruption.String(), describeChanged(r.Changed), r.Note,
				}
			}
			if err := a.printTable([]string{"GENERATION", "APPLIED", "SOURCE", "BY", "CONFIG", "CHANGES", "DISRUPTION", "CHANGED", "NOTE"}, rows); err != nil {
				return err
			}
			return a.printKeyEdits(keyEdits)
		}),
	}
	a.addOutputFlag(cmd)
	return a.withPoolForms(cmd, a.printPoolHistory)
}

func describeChanged(changes []store.Change) string {
	names := make([]string, len(changes))
	for i, c := range changes {
		if names[i] = c.Name; c.Kind != policy.KindUnit && !strings.HasPrefix(c.Name, "/") {
			names[i] = strings.TrimSpace(string(c.Kind) + " " + c.Name)
		}
	}
	return cmp.Or(shortlist.Join(names, 5, ", "), "-")
}

// operatorName names the user who runs this command, or the one behind sudo.
func operatorName() string {
	if name := os.Getenv("SUDO_USER"); name != "" && os.Geteuid() == 0 {
		return name
	}
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return "UID " + strconv.Itoa(os.Getuid())
}
