package store

import (
	"encoding/json"
	"time"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// Format is the version of what this package writes. A later one must open each
// earlier one, and may rewrite it only while no transaction is open, since the
// guard runs the binary that opened the transaction.
const Format = 1

// State is all that a host remembers.
type State struct {
	// Serial counts the transactions ever opened.
	Serial uint64 `json:"serial,omitempty"`
	// History is oldest first. Its last is the committed generation.
	History []Generation `json:"history,omitempty"`
	// Sources holds the last generation that each source had committed.
	Sources map[string]Mark `json:"sources,omitempty"`
	// Open is the journal: the transaction that is under way, if any.
	Open *Transaction `json:"open,omitempty"`
	// Failure stands until a target succeeds.
	Failure *Failure `json:"failure,omitempty"`

	// Locked and Drained are set before the node is asked, and cleared after it
	// has let go. With no open transaction, they are debts.
	Locked  bool `json:"locked,omitempty"`
	Drained bool `json:"drained,omitempty"`
	// OwedRestarts are the agent's own units, restarted when all else is done.
	OwedRestarts []string `json:"owedRestarts,omitempty"`

	// Following names the source that a daemon follows, and Held pauses it.
	Following string `json:"following,omitempty"`
	Held      bool   `json:"held,omitempty"`
}

// Current is the committed generation, or nil.
func (s *State) Current() *Generation {
	if len(s.History) == 0 {
		return nil
	}
	return &s.History[len(s.History)-1]
}

// Mark is a generation's number and meaning.
type Mark struct {
	Number uint64 `json:"number"`
	Digest string `json:"digest"`
}

// Generation is one config that a host had, or is getting.
type Generation struct {
	Mark
	// Serial is that of the transaction that brought it.
	Serial     uint64            `json:"serial"`
	Source     string            `json:"source"`
	Name       string            `json:"name,omitempty"`
	Note       string            `json:"note,omitempty"`
	Time       time.Time         `json:"time"`
	Disruption policy.Disruption `json:"disruption"`
	Changes    int               `json:"changes"`

	// Config, Ledger and Policy are the digests of blobs of JSON. Refs is that of
	// the list of all blobs that the generation needs.
	Config string `json:"config"`
	Ledger string `json:"ledger"`
	Policy string `json:"policy"`
	Refs   string `json:"refs"`

	// ActualOS is what the host has, if the config's own is still owed.
	ActualOS *config.OS `json:"actualOS,omitempty"`
	// OwnersOwed is set if it was applied without the privilege to set owners.
	OwnersOwed bool `json:"ownersOwed,omitempty"`
}

// Transaction is an update that is neither committed nor undone.
type Transaction struct {
	Target Generation `json:"target"`
	// Base is the uncommitted generation whose files it found written, if any.
	Base *Generation `json:"base,omitempty"`
	// Program is the digest of the blob that says what to do, and Refs that of
	// the list of the blobs that doing and undoing it needs.
	Program string `json:"program"`
	Refs    string `json:"refs"`
	// Fingerprint tells whether a fresh plan is the one that is waiting.
	Fingerprint string `json:"fingerprint,omitempty"`

	// Phase is recorded before the phase begins. Done counts the actions of the
	// activate phase that have finished.
	Phase plan.Phase `json:"phase"`
	Done  int        `json:"done,omitempty"`
	// Waiting says why it does not go on.
	Waiting string `json:"waiting,omitempty"`
	// Cause is the error that made it halt, fall back to a reboot or revert.
	Cause     string `json:"cause,omitempty"`
	Reverting bool   `json:"reverting,omitempty"`
	// Aborted says that it reverts on request, which is no failure.
	Aborted bool `json:"aborted,omitempty"`
	Halted  bool `json:"halted,omitempty"`
	// Fallback is set once a reboot stands in for an action that failed.
	Fallback bool `json:"fallback,omitempty"`

	// Drained is set once a drain has ended well, and Disrupted also by a reboot.
	Drained   bool `json:"drained,omitempty"`
	Disrupted bool `json:"disrupted,omitempty"`
	// Written is set before the first write, its own or an inherited one, and
	// Wrote before its own. Activated is set once something may run on the new files.
	Written   bool `json:"written,omitempty"`
	Wrote     bool `json:"wrote,omitempty"`
	Activated bool `json:"activated,omitempty"`
	// WasActive lists those of its units that ran before it wrote.
	WasActive []string `json:"wasActive,omitempty"`
	// OS holds the boot backend's records of all that may have been applied,
	// oldest first, and Prepared its own until then.
	OS       []json.RawMessage `json:"os,omitempty"`
	Prepared json.RawMessage   `json:"prepared,omitempty"`

	// BootID is the boot in which it was last worked on, and Boots counts the
	// boots since it wrote or turned back.
	BootID string `json:"bootID,omitempty"`
	Boots  int    `json:"boots,omitempty"`
	// Ready says that all that a boot needs is durable, so that the next one pays
	// for the actions that are left. Booted says that one has.
	Ready      bool `json:"ready,omitempty"`
	Booted     bool `json:"booted,omitempty"`
	RebootOwed bool `json:"rebootOwed,omitempty"`
	// ActivatedAt is when the last action ended, or its boot was first seen.
	ActivatedAt time.Time `json:"activatedAt,omitzero"`
	// Verified says that the host's own checks have passed in this boot.
	Verified bool `json:"verified,omitempty"`

	Owner Owner `json:"owner,omitzero"`
	// Consent allows reboots.
	Consent bool `json:"consent,omitempty"`
	// NodeDrains and NodeChecks say that only its agent can drain the host, and
	// judge it. Patience is how long the agent has for that.
	NodeDrains bool          `json:"nodeDrains,omitempty"`
	NodeChecks bool          `json:"nodeChecks,omitempty"`
	Patience   time.Duration `json:"patience,omitempty"`
	// Trial is how long it may go unconfirmed, and OnTrial says that this time runs.
	Trial   time.Duration `json:"trial,omitempty"`
	OnTrial bool          `json:"onTrial,omitempty"`
	// Deadline is when it is reverted.
	Deadline *Deadline `json:"deadline,omitempty"`
}

// Owner is the process that drives a transaction.
type Owner struct {
	BootID string `json:"bootID"`
	PID    int    `json:"pid"`
	Start  string `json:"start"`
}

// Deadline is a moment that survives both reboots and jumps of the clock.
// Within its boot Uptime counts. After another, Wall does, but Span at the most.
type Deadline struct {
	BootID string        `json:"bootID"`
	Uptime time.Duration `json:"uptime"`
	Wall   time.Time     `json:"wall"`
	Span   time.Duration `json:"span"`
}

// Failure is the last target that did not succeed.
type Failure struct {
	Mark
	Source string    `json:"source"`
	Name   string    `json:"name,omitempty"`
	Time   time.Time `json:"time"`
	Error  string    `json:"error"`
	// Unreconcilable says that trying again cannot help.
	Unreconcilable bool `json:"unreconcilable,omitempty"`
	// RolledBack says that the host had been changed, and Disrupted that it had
	// been drained or rebooted as well.
	RolledBack bool `json:"rolledBack,omitempty"`
	Disrupted  bool `json:"disrupted,omitempty"`
	// KeepsLock holds the rollout's slot, so that the fault spreads no further.
	KeepsLock bool `json:"keepsLock,omitempty"`
}
