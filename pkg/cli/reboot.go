package cli

import "github.com/spf13/cobra"

func rebootCommand() *cobra.Command {
	cmd := controlCommand("reboot {--node NAME | --pool NAME}", "Reboot nodes in turn, within the budget",
		`Reboot a node, or each node that a pool has now, once. Each waits for its slot, its
windows, its blockers and its lock, is drained, and must come back healthy before
the next goes. A reboot that happens anyway in the meantime counts.

The command does not wait; 'mcagent status' shows the progress. 'mcagent pause'
holds the reboots, and --cancel calls off those that have not happened. To stop
those that a pool's rebootWhenRequired makes, turn that field off.`)
	cmd.Flags().Bool("if-required", false, "only where a package upgrade, or a change that awaits a boot, asks for one")
	cmd.Flags().Bool("cancel", false, "call off an earlier request")
	cmd.MarkFlagsMutuallyExclusive("if-required", "cancel")
	return cmd
}
