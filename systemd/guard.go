// Package systemd holds the units that mcagent ships.
package systemd

import "embed"

// Guard holds the guard's units. No package installs them: mcagent does, for as
// long as an update is open.
//
//go:embed mcagent-guard.service mcagent-guard.timer mcagent-guard-early.service
var Guard embed.FS
