package policy

import (
	"fmt"
	"slices"
	"time"
)

// Disruption is how much a plan disturbs a host. Levels are ordered.
type Disruption int

// The levels of disruption.
const (
	DisruptionNone Disruption = iota
	DisruptionReload
	DisruptionRestart
	DisruptionDrain
	DisruptionReboot
)

var disruptionNames = [...]string{"none", "reload", "restart", "drain", "reboot"}

func (d Disruption) String() string { return disruptionNames[d] }

// MarshalText gives the level's name.
func (d Disruption) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads a level's name.
func (d *Disruption) UnmarshalText(text []byte) error {
	i := slices.Index(disruptionNames[:], string(text))
	if i < 0 {
		return fmt.Errorf("unknown disruption %q: use none, reload, restart, drain or reboot", text)
	}
	*d = Disruption(i)
	return nil
}

// ActionType is what an action does.
type ActionType string

// The types of action that a plan can hold.
const (
	Drain        ActionType = "drain"
	Stop         ActionType = "stop"
	DaemonReload ActionType = "daemon-reload"
	Run          ActionType = "run"
	Reload       ActionType = "reload"
	Restart      ActionType = "restart"
	Start        ActionType = "start"
	Reboot       ActionType = "reboot"
	Uncordon     ActionType = "uncordon"
)

// OnFailure is what to do when an action fails.
type OnFailure string

// The responses to a failed action. The empty value means FailRollback.
const (
	FailRollback OnFailure = "rollback"
	FailReboot   OnFailure = "reboot"
	FailHalt     OnFailure = "halt"
)

// Check is a health check. One of Unit, Command, HTTP and TCP is set.
type Check struct {
	// Unit must be active, or have finished well or been skipped by a condition.
	Unit    string   `json:"unit,omitempty"`
	Command []string `json:"command,omitempty"`
	// HTTP is a URL that must answer a GET with 2xx.
	HTTP string `json:"http,omitempty"`
	// TCP is a host and port that must accept a connection.
	TCP string `json:"tcp,omitempty"`
	// Settle is how long the check must hold, and Timeout how long it may take
	// to begin holding. A zero Timeout means a minute.
	Settle  time.Duration `json:"settle,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
	// Optional makes a failure only a warning, unless Unit ran before the update.
	// The planner sets it, and a policy cannot.
	Optional bool `json:"optional,omitempty"`
}
