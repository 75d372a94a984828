package plan

import (
	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/actions"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// FormatVersion is the version of a Plan's JSON.
const FormatVersion = 1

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

// Input and its parts are what a plan depends on. A caller describes a host by implementing Tree.
type (
	Input     = model.Input
	Facts     = model.Facts
	BootFacts = model.BootFacts
	Tree      = model.Tree
	Node      = model.Node
	NodeType  = model.NodeType
	Ledger    = model.Ledger
)

// Action and the types beside it are the parts of a plan, and this package's other results.
type (
	Action              = model.Action
	Phase               = model.Phase
	Validator           = model.Validator
	Work                = model.Work
	PathOp              = model.PathOp
	RecordOp            = model.RecordOp
	OSChange            = model.OSChange
	UnreconcilableError = model.UnreconcilableError
	Explanation         = actions.Explanation
)

// The types of node.
const (
	Absent    = model.Absent
	File      = model.File
	Directory = model.Directory
	Symlink   = model.Symlink
	Hardlink  = model.Hardlink
	Special   = model.Special
)

// Accounts is the format of a RecordOp on passwd, shadow, group or gshadow.
const Accounts = model.Accounts

// The phases, in the order they run.
const (
	PhasePrepare  = model.PhasePrepare
	PhaseWait     = model.PhaseWait
	PhaseDrain    = model.PhaseDrain
	PhaseWrite    = model.PhaseWrite
	PhaseOS       = model.PhaseOS
	PhaseActivate = model.PhaseActivate
	PhaseVerify   = model.PhaseVerify
	PhaseFinish   = model.PhaseFinish
)
