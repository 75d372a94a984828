package desired

import (
	"bytes"
	"maps"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/sshkey"
)

// IsRevoked reports whether a key must stay off the host, and warns if so. Ask it only of a key that To declares.
func (s *State) IsRevoked(k sshkey.Key) bool {
	if s.Facts.RevokedKey == nil || !s.Facts.RevokedKey(k.User, k.Fingerprint) {
		return false
	}
	if text := "the SSH key " + k.String() + " is left out, since the host's pool has revoked it; to get it back, declare it there again"; !slices.Contains(s.Warnings, text) {
		s.Warn("%s", text)
	}
	return true
}

// omitRevokedKeys takes the revoked keys out of To's authorized_keys files. From and the ledger lose
// the same keys, so that this is no change. A key that To itself drops is removed like any other.
func (s *State) omitRevokedKeys() {
	if s.Facts.RevokedKey == nil {
		return
	}
	declared, err := sshkey.DeclaredBy(s.To)
	s.Host.Fail(err)
	omitted := declared.Keys.Only(s.IsRevoked)
	if len(omitted) == 0 {
		return
	}
	s.omitFromClaims(omitted)
	s.From, s.To = s.withoutKeys(s.From, omitted), s.withoutKeys(s.To, omitted)
}

func (s *State) withoutKeys(c *config.Resolved, omitted sshkey.Set) *config.Resolved {
	clone := *c
	clone.Entries = slices.Clone(c.Entries)
	for i := range clone.Entries {
		e := &clone.Entries[i]
		user, isKeyFile := sshkey.UserOf(c, e)
		if !isKeyFile {
			continue
		}
		texts, _, err := sshkey.Texts(c, e)
		s.Host.Fail(err)
		e.Append = slices.Clone(e.Append)
		for n, text := range texts {
			kept := sshkey.Without(text, user, omitted.Has)
			if bytes.Equal(kept, text) {
				continue
			}
			// The appended texts are the last ones.
			if at := n - (len(texts) - len(e.Append)); at >= 0 {
				e.Append[at] = s.Contents.Add(kept)
			} else {
				e.Content = new(s.Contents.Add(kept))
			}
		}
	}
	return &clone
}

// omitFromClaims takes keys out of the lines that the ledger says we have appended.
func (s *State) omitFromClaims(omitted sshkey.Set) {
	claims := maps.Clone(s.Facts.Ledger.Paths)
	for i := range s.From.Entries {
		e := &s.From.Entries[i]
		user, isKeyFile := sshkey.UserOf(s.From, e)
		if !isKeyFile {
			continue
		}
		file := s.Facts.Ledger.RealPath(e.Path)
		claim, ours := claims[file]
		if !ours {
			continue
		}
		blocks := claim.Appended
		claim.Appended = nil
		for _, block := range blocks {
			if kept := sshkey.Without(block.Text, user, omitted.Has); len(kept) < len(block.Text) {
				block.Text, block.Others = kept, nil
			}
			if len(block.Text) > 0 {
				claim.Appended = append(claim.Appended, block)
			}
		}
		claims[file] = claim
	}
	s.Facts.Ledger.Paths = claims
}
