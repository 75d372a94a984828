package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcagent/mcagent/pkg/internal/daemon"
)

// steeringCommand gives a command that orders a node or a pool of a cluster or a fleet.
func steeringCommand(use, short, long string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Long: long, Args: cobra.NoArgs}
	cmd.Flags().String("node", "", "the `name` of a cluster's node, or with --server of a host")
	cmd.Flags().String("pool", "", "the `name` of a pool")
	cmd.MarkFlagsMutuallyExclusive("node", "pool")
	return cmd
}

func (a *app) retryCommand() *cobra.Command {
	cmd := steeringCommand("retry [--node NAME | --pool NAME]", "Try the target again now",
		`Have this host's daemon try its target now. That sets the count of attempts back
to 1, and ends a hold. The last error stays in the status until a try succeeds.

With --node it does so for a node of a cluster or a fleet. With --pool, the pool's
failed nodes try again in turn, within maxUnavailable.`)
	a.addIgnoreWindowFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("ignore-window", "node")
	cmd.MarkFlagsMutuallyExclusive("ignore-window", "pool")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		e, err := a.engine()
		if err != nil {
			return err
		}
		taken, err := daemon.Retry(cmd.Context(), e, a.ignoreWindow)
		if err != nil {
			return err
		}
		answer := "Asked for a retry. The daemon is busy or not running, and takes it up when it can."
		if taken {
			answer = "The daemon is trying again."
		}
		_, err = fmt.Fprintln(a.stdout, answer)
		return err
	}
	return cmd
}

func skipCommand() *cobra.Command {
	return steeringCommand("skip {--node NAME | --pool NAME}", "Let a rollout go on without a node",
		`Leave a node as it is, and free its slot, so that the rollout goes on. With --pool,
each failed node of the pool is skipped. retry or unpause brings a node back.`)
}

func pauseCommand() *cobra.Command {
	return steeringCommand("pause {--node NAME | --pool NAME}", "Hold a node or a pool where it is",
		`A paused node takes no further step towards a new config. In a paused pool, the
nodes that are under way finish, and no other begins.`)
}

func unpauseCommand() *cobra.Command {
	return steeringCommand("unpause {--node NAME | --pool NAME}", "Let a node or a pool take part in rollouts again", "")
}

// orderedTo reads --node and --pool.
func orderedTo(cmd *cobra.Command) (node, pool string, err error) {
	for name, value := range map[string]*string{"node": &node, "pool": &pool} {
		if flag := cmd.Flag(name); flag != nil && flag.Changed {
			// An unset shell variable must not send an order elsewhere, or to all.
			if *value = flag.Value.String(); *value == "" {
				return "", "", fmt.Errorf("cannot use --%s with an empty name", name)
			}
		}
	}
	return node, pool, nil
}
