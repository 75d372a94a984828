package plan

import (
	"time"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/policy"
)

// FormatVersion is the version of a Plan's JSON.
const FormatVersion = 1

// Phase is one stage of an update.
type Phase string

// The phases, in the order they run.
const (
	PhasePrepare  Phase = "prepare"
	PhaseWait     Phase = "wait"
	PhaseDrain    Phase = "drain"
	PhaseWrite    Phase = "write"
	PhaseOS       Phase = "os"
	PhaseActivate Phase = "activate"
	PhaseVerify   Phase = "verify"
	PhaseFinish   Phase = "finish"
)

// Plan is the value that is printed and that is executed. Its JSON holds no
// file contents and no password hash.
type Plan struct {
	FormatVersion int               `json:"formatVersion"`
	Disruption    policy.Disruption `json:"disruption"`
	// Policy names the policy that chose the actions.
	Policy  string          `json:"policy,omitempty"`
	Changes []policy.Change `json:"changes"`
	// Actions are in the order they run, each once.
	Actions    []Action       `json:"actions"`
	Validators []Validator    `json:"validators,omitempty"`
	Checks     []policy.Check `json:"checks,omitempty"`
	// Rollback says what a failure would cost.
	Rollback Rollback `json:"rollback"`
	// Backend names the boot backend, if the plan changes the OS.
	Backend     string   `json:"backend,omitempty"`
	Warnings    []string `json:"warnings,omitempty"`
	Assumptions []string `json:"assumptions,omitempty"`
	// Suggestion is policy text that would spare the reboots that no rule asked for.
	Suggestion string `json:"suggestion,omitempty"`

	Work Work `json:"-"`
	// Ledger is the host's ledger once the plan is done.
	Ledger Ledger `json:"-"`
	// Blobs opens each content that Work or Ledger names, on both sides, for as
	// long as the host is unchanged.
	Blobs config.Blobs `json:"-"`
}

// Rollback is the actions of the reverse plan.
type Rollback struct {
	Disruption policy.Disruption `json:"disruption"`
	Actions    []Action          `json:"actions"`
}

// Action is one step that makes a change take effect.
type Action struct {
	// Phase is PhaseDrain for a drain, PhaseWrite for a stop that precedes the
	// writes, PhaseFinish for an uncordon and for the agent's own restart, and
	// else PhaseActivate.
	Phase   Phase             `json:"phase"`
	Type    policy.ActionType `json:"type"`
	Unit    string            `json:"unit,omitempty"`
	Command []string          `json:"command,omitempty"`
	// Reasons name each change that needs the action, and the rule that says so.
	Reasons []string `json:"reasons"`
	// IfActive skips a reload or restart of a unit that is not running by then.
	IfActive bool `json:"ifActive,omitempty"`
	// Lasting marks a command whose result outlives a boot, and that a boot does not replace.
	Lasting   bool             `json:"lasting,omitempty"`
	OnFailure policy.OnFailure `json:"onFailure,omitempty"`
	// Timeout bounds the action. Zero means five minutes.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Validator is a command that must accept the new files before any is written.
// It runs in a private view of the host in which /etc and Paths are already new.
type Validator struct {
	// Command is an argument list. With "{}" in it, it runs once for each path.
	Command []string `json:"command"`
	// Paths are the real paths whose change calls for it.
	Paths []string `json:"paths"`
}
