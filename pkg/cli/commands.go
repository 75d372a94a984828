package cli

import "github.com/spf13/cobra"

// addCommands is the one list of commands. A command with a form for a whole
// cluster or fleet gets it here, through addForm.
func (a *app) addCommands(root *cobra.Command) {
	plan := a.planCommand()
	status := a.statusCommand()
	release := a.releaseCommand()

	// Forms for a cluster.

	// Forms for a config server.

	addGroup(root, "Check a config:",
		plan,
	)
	addGroup(root, "Change this host:",
		release,
	)
	addGroup(root, "Look at this host:",
		status,
	)
	addGroup(root, "Run a service:")

	addGroup(root, "Steer a daemon or a rollout:")

	root.AddCommand(a.versionCommand())
}

// addGroup adds commands under one heading of the help.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}
