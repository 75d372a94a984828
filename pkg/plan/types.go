package plan

import (
	"github.com/mcagent/mcagent/pkg/config"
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
	// Switches has the units that the update starts or stops to give them a state.
	Switches map[string]config.UnitState `json:"-"`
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
	// Evidence has each unit that is believed to read a changed file, and why.
	Evidence []Evidence `json:"evidence,omitempty"`
	// NextBoot names the changes that are written now, and take effect only at a later boot.
	NextBoot []string `json:"nextBoot,omitempty"`
	// Mounts are the directories at which the plan changes what is mounted. Work and Ledger lack
	// the paths that these list. Once the mounts have changed, a [Diff] of the same config gives them.
	Mounts []Mount `json:"mounts,omitempty"`

	Work Work `json:"-"`
	// SideEffects are what the actions do to other files, which a rollback restores too.
	SideEffects []SideEffect `json:"-"`
	// Ledger is the host's ledger once the plan is done.
	Ledger Ledger `json:"-"`
	// Blobs opens each content that Work or Ledger names, on both sides, for as
	// long as the host is unchanged.
	Blobs config.Blobs `json:"-"`
	// Discarded has the saved originals that will never come back, by path.
	Discarded map[string]Node `json:"-"`

	whole *Work
}

// Rollback is the actions of the reverse plan.
type Rollback struct {
	Disruption policy.Disruption `json:"disruption"`
	Actions    []Action          `json:"actions"`
}

type (
	// Input is all that a plan depends on: two configs, a policy and Facts.
	Input = model.Input
	// Facts is what the planner knows of a host.
	Facts = model.Facts
	// BootFacts is the part of Facts that says how a host boots.
	BootFacts = model.BootFacts
	// AccountFacts is the part of Facts that no account file holds.
	AccountFacts = model.AccountFacts
	// LiveFacts is the part of Facts that only a running host can tell.
	LiveFacts = model.LiveFacts
	// PodmanObject is the network or the volume that a quadlet creates.
	PodmanObject = model.PodmanObject
	// PodmanState is what Podman says of a PodmanObject.
	PodmanState = model.PodmanState
	// PodmanRemoval is the part of an Action that removes a PodmanObject.
	PodmanRemoval = model.PodmanRemoval
	// Mount is a directory at which an update changes what is mounted.
	Mount = model.Mount
	// UsedIDs lists the IDs that accounts have had.
	UsedIDs = model.UsedIDs
	// Tree is what a caller implements to show the planner a host's files.
	Tree = model.Tree
	// PackageState is what a package manager knows of a path.
	PackageState = model.PackageState
	// Reader is a unit that the daemon has seen open a file.
	Reader = model.Reader
	// Owner is the package that a path belongs to, with its services.
	Owner = model.Owner
	// Node is the whole state of one path.
	Node = model.Node
	// NodeType is the type of a Node.
	NodeType = model.NodeType
	// Ledger records what we own. Each plan gives the one for the next plan's Facts.
	Ledger = model.Ledger
	// Claim is a ledger's record of one path.
	Claim = model.Claim
	// Action is one step that makes a change take effect.
	Action = model.Action
	// Consequence is what systemd does to one unit because of an Action on another.
	Consequence = model.Consequence
	// Selection is the lines of a file that an Action's command reads.
	Selection = model.Selection
	// SideEffect is what an Action does to a path that the config does not declare.
	SideEffect = model.SideEffect
	// Phase is the stage of an update in which an Action runs.
	Phase = model.Phase
	// Validator is a command that must accept the new files before any is written.
	Validator = model.Validator
	// Work is what a plan writes. It may hold password hashes.
	Work = model.Work
	// PathOp is the part of Work that replaces one whole path.
	PathOp = model.PathOp
	// RecordOp is the part of Work that edits our part of one shared file.
	RecordOp = model.RecordOp
	// RecordEdit is the part of a RecordOp that replaces the lines of one account or key.
	RecordEdit = model.RecordEdit
	// Access says which of a file's mode, user and group a RecordOp sets.
	Access = model.Access
	// OSChange is the part of Work that only a boot brings about.
	OSChange = model.OSChange
	// UnreconcilableError is what New returns for a config that no retry can apply.
	UnreconcilableError = model.UnreconcilableError
	// Explanation is the result of Explain.
	Explanation = model.Explanation
	// Evidence is one reason to believe that a unit reads a file.
	Evidence = model.Evidence
	// Released describes a path that [Ledger.Release] gave up.
	Released = model.Released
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

// The kinds of PodmanObject.
const (
	PodmanNetwork = model.PodmanNetwork
	PodmanVolume  = model.PodmanVolume
)

// Accounts is the format of a RecordOp on passwd, shadow, group or gshadow.
const Accounts = model.Accounts

// AccountDirectories lists the sources of nsswitch.conf that ask a server, for whoever gathers [AccountFacts].
var AccountDirectories = model.AccountDirectories

// AuthorizedKeys is the format of a RecordOp on a user's SSH keys.
const AuthorizedKeys = model.AuthorizedKeys

// Lines is the format of a RecordOp on a mode, an owner or appended lines.
const Lines = model.Lines

// What a package manager may say of a path.
const (
	PackageUnknown = model.PackageUnknown
	PackageNone    = model.PackageNone
	PackageChanged = model.PackageChanged
	PackageIntact  = model.PackageIntact
)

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
