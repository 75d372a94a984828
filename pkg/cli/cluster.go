package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/cluster/admin"
	"github.com/mcagent/mcagent/pkg/internal/display"
	"github.com/mcagent/mcagent/pkg/internal/source"
	"github.com/mcagent/mcagent/pkg/plan"
)

// clusterFlags say how to reach a cluster.
type clusterFlags struct{ kubeconfig, context string }

func (f *clusterFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.kubeconfig, "kubeconfig", "", "reach the cluster through this `file` (default: as kubectl does)")
	cmd.Flags().StringVar(&f.context, "context", "", "use the kubeconfig's context of this `name`")
}

func (f *clusterFlags) connect() (*cluster.Client, error) {
	return cluster.Connect(f.kubeconfig, f.context)
}

// addClusterForm gives cmd run as its body when flag is used. only names the
// flags that mean nothing otherwise.
func addClusterForm(cmd *cobra.Command, flag string, only []string, run func(*cobra.Command, *cluster.Client, []string) error) {
	var f clusterFlags
	f.add(cmd)
	local := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if chosen := cmd.Flag(flag); chosen.Changed && chosen.Value.String() != "false" {
			client, err := f.connect()
			if err != nil {
				return err
			}
			return run(cmd, client, args)
		}
		// A command meant for a cluster must not act on this host.
		for _, name := range append(only, "kubeconfig", "context") {
			if cmd.Flags().Changed(name) {
				return usageError(cmd, fmt.Errorf("cannot use --%s without --%s", name, flag))
			}
		}
		return local(cmd, args)
	}
}

func (a *app) addClusterPlan(cmd *cobra.Command) {
	cmd.Flags().Bool("cluster", false, "plan what applying the files to a cluster would do to each pool")
	prune := cmd.Flags().Bool("prune", false, "with --cluster, take the files for all the configs that the cluster would have")
	addClusterForm(cmd, "cluster", []string{"prune"}, func(cmd *cobra.Command, client *cluster.Client, paths []string) error {
		f := &a.planFlags
		if err := refuseWith(cmd, "cluster", "from", "out", "generation", "role", "policy"); err != nil {
			return err
		}
		files, err := a.load(cmd, &f.inputFlags, paths)
		if err != nil {
			return err
		}
		a.warnAll(files.Warnings)
		objects, err := client.Read(cmd.Context())
		if err != nil {
			return err
		}
		p, err := admin.NewPlan(cmd.Context(), objects, files, admin.PlanOptions{Prune: *prune, LookUp: source.PoolOptions(f.Options)})
		if err != nil {
			return err
		}
		if err := a.showClusterPlan(p, f.diff); err != nil {
			return err
		}
		if err := f.accept(&plan.Plan{Disruption: p.Disruption, Warnings: p.Warnings}); err != nil {
			return err
		}
		if f.detailed && !p.Empty() {
			return exitDifferences
		}
		return nil
	})
}

func (a *app) showClusterPlan(p *admin.Plan, diff diffFlag) error {
	for _, text := range p.Warnings {
		a.warn(text)
	}
	if a.wantsJSON() {
		return a.printJSON(p)
	}
	painter := display.PainterFor(a.stdout)
	err := p.Write(a.stdout, func(one *plan.Plan) error {
		view := &display.Plan{Plan: one, Detail: display.Detail(diff)}
		if a.output == formatMarkdown {
			return view.WriteMarkdown(a.stdout, one.Warnings)
		}
		for _, text := range one.Warnings {
			a.warn(text)
		}
		return view.WriteText(a.stdout, painter)
	})
	if err == nil {
		_, err = fmt.Fprintln(a.stdout, p.Summary(painter))
	}
	return err
}

func (a *app) addClusterStatus(cmd *cobra.Command) {
	cmd.Flags().Bool("cluster", false, "show a cluster's pools and nodes, and what blocks their rollouts")
	watch := cmd.Flags().BoolP("watch", "w", false, "with --cluster, follow the rollouts until they are done")
	addClusterForm(cmd, "cluster", []string{"watch"}, func(cmd *cobra.Command, client *cluster.Client, _ []string) error {
		var last *admin.Status
		show := func(s *admin.Status) error {
			earlier := last
			last = s
			switch {
			case a.wantsJSON():
				return a.printJSON(s)
			case earlier == nil:
				return s.WriteText(a.stdout)
			}
			return s.WriteChanges(a.stdout, earlier)
		}
		if *watch {
			return admin.Follow(cmd.Context(), client, show)
		}
		objects, err := client.Read(cmd.Context())
		if err != nil {
			return err
		}
		return show(admin.StatusOf(objects, time.Now()))
	})
}

func (a *app) addClusterRelease(cmd *cobra.Command) {
	var o admin.ReleaseOptions
	flags := cmd.Flags()
	flags.Bool("cluster", false, "pause each pool, release each node, and remove our cordons, annotations and guards")
	flags.DurationVar(&o.Timeout, "timeout", 15*time.Minute, "with --cluster, wait this `time` for an agent")
	flags.BoolVar(&o.Force, "force", false, "with --cluster, clean the Node of an agent that does not answer in time")
	addClusterForm(cmd, "cluster", []string{"timeout", "force"}, func(cmd *cobra.Command, client *cluster.Client, _ []string) error {
		o.Restore, _ = flags.GetBool("restore")
		if yes, _ := flags.GetBool("yes"); a.interactive() && !yes && !a.ask(cmd.Context(), "Stop managing each node of the cluster?") {
			return errDeclined
		}
		if err := admin.Release(cmd.Context(), client, o, func(text string) { fmt.Fprintln(a.stderr, display.Escape(text)) }); err != nil {
			return err
		}
		return a.printReleased("", "Released the cluster. To uninstall mcagent, delete its manifests.")
	})
}

// addClusterOrder sends a steering command to a cluster when it names a node or a pool.
func (a *app) addClusterOrder(cmd *cobra.Command, verb admin.Verb) {
	var f clusterFlags
	f.add(cmd)
	cmd.Flags().Bool("cluster", false, "")
	_ = cmd.Flags().MarkHidden("cluster") // it is implied, but people will type it
	local := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		node, pool, err := orderedTo(cmd)
		switch {
		case err != nil:
			return err
		case node != "" || pool != "":
		case local == nil || f != (clusterFlags{}) || cmd.Flags().Changed("cluster"):
			return usageError(cmd, errors.New("give either --node or --pool"))
		default:
			return local(cmd, args)
		}
		client, err := f.connect()
		if err != nil {
			return err
		}
		var said []string
		if pool != "" {
			said, err = admin.SteerPool(cmd.Context(), client, verb, pool)
		} else if one, nodeErr := admin.SteerNode(cmd.Context(), client, verb, node); nodeErr != nil {
			err = nodeErr
		} else {
			said = []string{one}
		}
		for _, text := range said {
			fmt.Fprintln(a.stdout, display.Escape(text))
		}
		return err
	}
}
