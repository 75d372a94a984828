package cli

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/daemon/settings"
	"github.com/mcagent/mcagent/pkg/internal/display"
	"github.com/mcagent/mcagent/pkg/internal/source"
	"github.com/mcagent/mcagent/pkg/plan"
)

// explanation is the result of explain.
type explanation struct {
	Name    string           `json:"name"`
	Origins []config.Origin  `json:"origins"`
	Action  plan.Explanation `json:"action"`
}

func (a *app) explainCommand() *cobra.Command {
	f := inputFlags{Options: source.Options{Offline: true}}
	cmd := &cobra.Command{
		Use:   "explain PATH [CONFIG...]",
		Short: "Show where a value and its action come from",
		Long: `Show which fragment set each value of a path and what that overrode, whether the
value is explicit, kept from an earlier config or a default, and which rule picks
the action when it changes.

In place of a path, give a unit's name, user:NAME, group:NAME, package:NAME or os.
It explains the config that the host has, or else the one that CONFIG names.`,
		Example: `  sudo mcagent explain /etc/chrony.conf
  mcagent explain kubelet.service --role worker configs/`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := args[0]
			if path.IsAbs(name) {
				name = path.Clean(name)
			}
			var in plan.Input
			var err error
			if len(args) > 1 {
				in, err = a.configInput(cmd, &f, args[1:])
			} else {
				in, err = a.appliedInput(cmd)
			}
			if err != nil {
				return fmt.Errorf("cannot explain %s: %w", name, err)
			}
			x := explanation{Name: name, Origins: append([]config.Origin{}, in.To.Explain(name)...)}
			if len(x.Origins) == 0 && !path.IsAbs(name) {
				return fmt.Errorf("cannot explain %s: the config declares nothing of that name; a path begins with /", name)
			}
			markKeptPrivate(x.Origins, name, in.Facts.Ledger)
			if x.Action, err = plan.Explain(in, name); err != nil {
				return err
			}
			return a.printExplanation(x)
		},
	}
	f.add(cmd)
	a.addOutputFlag(cmd)
	return cmd
}

// markKeptPrivate corrects the defaults of a file that the host had first and
// kept private, which the config alone cannot know.
func markKeptPrivate(origins []config.Origin, name string, ledger plan.Ledger) {
	private := false
	for file, claim := range ledger.Paths {
		private = private || claim.Private && cmp.Or(claim.Name, file) == name
	}
	if !private || !slices.ContainsFunc(origins, func(o config.Origin) bool { return o.Field == "mode" && o.How == config.Default }) {
		return
	}
	for i, o := range origins {
		if o.How == config.Default {
			origins[i].Value = "from the private file that it replaced"
		}
	}
}

// appliedInput gives the planner's input for the config that the host has.
func (a *app) appliedInput(cmd *cobra.Command) (plan.Input, error) {
	for _, flag := range []string{"role", "policy", "files-dir", "name", "label", "var"} {
		if cmd.Flags().Changed(flag) {
			return plan.Input{}, fmt.Errorf("--%s needs a config to be named", flag)
		}
	}
	e, err := a.engine()
	if err != nil {
		return plan.Input{}, err
	}
	in, err := e.Planner().AppliedInput(cmd.Context())
	if err != nil || in.Policy != nil {
		return in, err
	}
	s, err := settings.Load(e.Host())
	if err == nil {
		in.Policy, err = source.Policy(e.Host(), nil, source.Options{HostPolicy: s.Policy})
	}
	return in, err
}

// configInput gives the planner's input for the named configs, as if a host had them.
func (a *app) configInput(cmd *cobra.Command, f *inputFlags, paths []string) (in plan.Input, err error) {
	m, err := a.merge(cmd, f, paths)
	if err != nil {
		return in, err
	}
	if in.Policy, err = source.Policy(nil, m.policies, f.Options); err != nil {
		return in, err
	}
	f.Host = &f.values
	if in.To, err = m.Resolve(cmd.Context(), source.ResolveOptions(f.Options)); err != nil {
		return in, err
	}
	in.From = in.To
	in.Facts, err = plan.Imagine(in.From)
	return in, err
}

func (a *app) printExplanation(x explanation) error {
	if a.wantsJSON() {
		return a.printJSON(x)
	}
	var rows [][]string
	for _, o := range x.Origins {
		rows = append(rows, []string{o.Field, shownValue(o.Value), string(o.How), placeText(o.Place)})
		for _, earlier := range o.Overrode {
			rows = append(rows, []string{"", shownValue(earlier.Value), "overridden", placeText(earlier.Place)})
		}
	}
	if len(rows) == 0 {
		fmt.Fprintf(a.stdout, "The config does not declare %s.\n", display.Escape(x.Name))
	} else if err := a.printTable([]string{"FIELD", "VALUE", "HOW", "FROM"}, rows); err != nil {
		return err
	}
	_, err := fmt.Fprintf(a.stdout, "\nOn a change: %s\n", display.Escape(x.Action.String()))
	return err
}

func shownValue(value string) string { return cmp.Or(value, "(not shown)") }

func placeText(p config.Place) string {
	where := p.File
	if p.Line > 0 {
		where = fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	if p.Fragment == "" || strings.HasSuffix(p.File, p.Fragment) {
		return where
	}
	return fmt.Sprintf("%s (%s)", p.Fragment, where)
}
