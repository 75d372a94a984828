package model

import (
	"maps"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
)

// Ledger records what we own. It is stored with each generation, and each plan
// gives the next one. Like Work, it may hold password hashes.
type Ledger struct {
	// Paths maps each real path that we own to what was there first.
	Paths map[string]Claim `json:"paths,omitempty"`
	// Accounts maps an account file, such as "shadow", and a name in it to our
	// claim on that line.
	Accounts map[string]map[string]LineClaim `json:"accounts,omitempty"`
	// Keys maps a user to the files that hold the user's declared SSH keys. The
	// value says whether we made the file.
	Keys map[string]map[string]bool `json:"keys,omitempty"`
	// Frozen holds the first-boot fields of the host's first config.
	Frozen map[string]string `json:"frozen,omitempty"`
	// Sysctls maps each key that we set to the value it had before.
	Sysctls map[string]string `json:"sysctls,omitempty"`
	// UsedIDs has the IDs of the accounts that we have ever made or removed.
	UsedIDs UsedIDs `json:"usedIDs,omitempty"`
	// Directory maps "passwd" or "group", and the name of a declared account that
	// is in the host's directory (NSS), to its last known line.
	Directory map[string]map[string]string `json:"directory,omitempty"`
	// Secrets maps the digest of each declared secret's Content to its text.
	Secrets map[string]config.Content `json:"secrets,omitempty"`
	// Absent has the real paths that the config declares absent.
	Absent map[string]bool `json:"absent,omitempty"`
	// Deletions has what an absent entry has removed at each real path. It outlasts the entry.
	Deletions map[string]Deletion `json:"deletions,omitempty"`
	// Packages has each package that is declared, or that we installed.
	Packages map[string]PackageClaim `json:"packages,omitempty"`
	// UnitStates maps each unit that is declared running or stopped to the state that it had first.
	UnitStates map[string]config.UnitState `json:"unitStates,omitempty"`
	// Released has the declared paths of the entries that an operator has released on this host.
	Released map[string]bool `json:"released,omitempty"`
	// Generated has the files that the config's kubelet settings and mirrors became.
	Generated []GeneratedFile `json:"generated,omitempty"`
}

// Deletion is what an absent entry has removed, for a rollback to bring back.
type Deletion struct {
	// Count rises with each removal at the path, so that a rollback can tell whether the last came after its generation.
	Count int `json:"count"`
	// Nodes has the path and all that was below it, by real path. It is empty once they are back.
	Nodes map[string]Node `json:"nodes,omitempty"`
}

// Claim records that we own a path, and what to put back when we no longer do.
type Claim struct {
	Original Node `json:"original,omitzero"`
	// Name is the path as declared, if that is not the real one.
	Name string `json:"name,omitempty"`
	// Unit is set if the path is ours because that unit is enabled, disabled or unmasked.
	Unit string `json:"unit,omitempty"`
	// Parent marks a directory that we made only to hold something else.
	Parent bool `json:"parent,omitempty"`
	// Vendor marks a path that was as the OSTree image has it. Its original is
	// that of whichever image is booted.
	Vendor bool `json:"vendor,omitempty"`
	// Shared marks a file whose contents are not ours. Original leaves them out.
	Shared bool `json:"shared,omitempty"`
	// Linked marks a hard link that we made.
	Linked bool `json:"linked,omitempty"`
	// Private marks a file whose original others could not read, and which
	// stays that way for as long as the config gives it no mode.
	Private bool `json:"private,omitempty"`
	// Appended has the lines that we added to a shared file, in order.
	Appended []Block `json:"appended,omitempty"`
	// Shipped is the digest of the original, or the target of a link, if that was as a package or the image has it.
	Shipped string `json:"shipped,omitempty"`
	// Declined has the digests of the package's versions, such as a .dpkg-dist, that
	// lay beside the original already. Only another one shows a later upgrade.
	Declined []string `json:"declined,omitempty"`
	// Secret marks a declared secret, or a hard link to one.
	Secret bool `json:"secret,omitempty"`
}

// LineClaim records what we changed in one line of an account file.
type LineClaim struct {
	// Made is set if we added the line, and Removed holds it if we took it out.
	Made    bool   `json:"made,omitempty"`
	Removed string `json:"removed,omitempty"`
	// Fields maps each field that we set, counted from 0, to its first value.
	Fields map[int]string `json:"fields,omitempty"`
	// Joined and Left are the members that we put into a group and took out of it.
	Joined []string `json:"joined,omitempty"`
	Left   []string `json:"left,omitempty"`
	// FormerAdmins are the administrators that we took out of a line of gshadow.
	FormerAdmins []string `json:"formerAdmins,omitempty"`
}

// RealPath gives the key in Paths of a declared path, or "" if that is not ours.
func (l Ledger) RealPath(declared string) string {
	if _, ours := l.Paths[declared]; ours {
		return declared
	}
	for file, claim := range l.Paths {
		if claim.Name == declared {
			return file
		}
	}
	return ""
}

// Inherit claims the path of an op that was not undone, as other does, or else with
// the op's Before as its original. It reports false if the path is claimed already.
func (l *Ledger) Inherit(other Ledger, op PathOp) bool {
	if _, ours := l.Paths[op.Path]; ours {
		return false
	}
	claim, ok := other.Paths[op.Path]
	if !ok {
		claim.Original, claim.Secret = op.Before, op.Secret
	}
	if l.Paths == nil {
		l.Paths = map[string]Claim{}
	}
	l.Paths[op.Path] = claim
	return true
}

// Contents lists the saved originals and the secrets that the ledger needs, sorted and each once.
func (l Ledger) Contents() []config.Content {
	contents := slices.Collect(maps.Values(l.Secrets))
	for _, claim := range l.Paths {
		if claim.Original.Type == File && !claim.Shared {
			contents = append(contents, claim.Original.Content)
		}
	}
	for _, deletion := range l.Deletions {
		for _, node := range deletion.Nodes {
			if node.Type == File {
				contents = append(contents, node.Content)
			}
		}
	}
	slices.SortFunc(contents, func(a, b config.Content) int { return strings.Compare(a.Digest, b.Digest) })
	return slices.Compact(contents)
}
