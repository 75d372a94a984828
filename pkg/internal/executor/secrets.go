package executor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// sealState makes the state's key before a host's first secret is stored. From then on
// the store seals all that it writes, and the next Prune what it wrote before. A file that
// becomes a secret may have left copies in clear, which are sealed or removed here.
func (p *preparer) sealState() error {
	if !p.proposal.Target.Config.HasSecrets() {
		return nil
	}
	if err := p.store.Key.Create(); err != nil {
		return fmt.Errorf("cannot make the key that seals the state: %w", err)
	}
	if err := os.Remove(p.store.Path(outputFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for path, claim := range p.proposal.Plan.Ledger.Paths {
		if !claim.Secret || p.proposal.Input.Facts.Ledger.Paths[path].Secret {
			continue
		}
		if err := p.archive().SealCopies(path, p.store.Key); err != nil {
			return fmt.Errorf("cannot seal the saved copies of %s: %w", path, err)
		}
	}
	return nil
}
