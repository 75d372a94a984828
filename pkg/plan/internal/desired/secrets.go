package desired

import (
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// revealSecrets gives both configs the text of each secret in place of its ciphertext,
// so that all later stages compare and write it like any file. It notes the new
// config's texts in the ledger, which keeps them for as long as the generation.
func (s *State) revealSecrets() {
	s.From, _ = s.revealed(s.From)
	s.To, s.Ledger.Secrets = s.revealed(s.To)
}

// revealed leaves a text that is not known as if it were not fetched.
func (s *State) revealed(c *config.Resolved) (*config.Resolved, map[string]config.Content) {
	if !c.HasSecrets() {
		return c, nil
	}
	clone, texts := *c, map[string]config.Content{}
	clone.Entries, clone.Blobs = slices.Clone(c.Entries), config.ChainBlobs(s.Facts.SecretBlobs, c.Blobs)
	for i, e := range c.Entries {
		if e.Secret == "" {
			continue
		}
		text, known := s.SecretText(*e.Content)
		if known {
			texts[e.Content.Digest] = text
		} else {
			text.Unfetched = "secret " + e.Content.Digest
		}
		clone.Entries[i].Content = &text
	}
	return &clone, texts
}

// markSecrets finds the paths that hold a secret before or after the update: the
// declared ones, whoever has edited them, and each other file with the same contents.
func (s *State) markSecrets() {
	isSecret := func(p *Path) bool { return p != nil && p.Entry != nil && p.Entry.Secret != "" }
	texts := map[config.Content]bool{}
	for _, p := range s.Paths {
		p.Claim.Secret = isSecret(p) || p.Want.Type == model.Hardlink && isSecret(s.byPath[p.Want.Target])
		if p.Claim.Secret {
			texts[p.Want.Content] = true
		}
		if p.Secret = p.Claim.Secret || p.OldClaim.Secret; p.Secret {
			texts[p.Have.Content] = true
		}
	}
	if len(texts) == 0 {
		return
	}
	for _, text := range s.Facts.Ledger.Secrets {
		texts[text] = true
	}
	holdsOne := func(n model.Node) bool { return n.Content.Size > 0 && texts[n.Content] }
	for _, p := range s.Paths {
		// What a config declares in clear stays shown, or else hiding it would tell that it is a secret's text.
		if p.Secret = p.Secret || holdsOne(p.Have) || p.Entry == nil && holdsOne(p.Want); p.Secret {
			s.Host.MarkSecret(p.Real)
		}
		if isSecret(p) && p.Want.Content.Digest == "" && !SameBody(p.Have, p.Want) && p.Have.Type == model.File {
			s.Undecrypted = append(s.Undecrypted, p.Entry.Path)
		}
	}
}
