package planning

import (
	"errors"
	"fmt"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/blob"
	"github.com/mcagent/mcagent/pkg/internal/secret"
	"github.com/mcagent/mcagent/pkg/plan"
)

// decryptSecrets adds the texts of the new config's secrets to the facts. A secret that
// the host has, or rolls back to, is in the store, so it outlasts the key that it came by.
func (pl Planner) decryptSecrets(in *plan.Input) error {
	if !in.To.HasSecrets() {
		return nil
	}
	keys, texts := secret.ReadHostKeys(pl.Host.ReadFile), config.MemBlobs{}
	in.Facts.Secrets, in.Facts.SecretBlobs = map[string]config.Content{}, texts
	var failures []error
	for _, e := range in.To.Entries {
		if e.Secret == "" {
			continue
		}
		text, err := textOf(e, in.To.Blobs, keys)
		if err == nil {
			in.Facts.Secrets[e.Content.Digest] = texts.Add(text)
		} else if _, stored := in.SecretText(*e.Content); !stored {
			failures = append(failures, fmt.Errorf("cannot decrypt the secret %s: %w", e.Path, err))
		}
	}
	return errors.Join(failures...)
}

// textOf gives what the file of a secret holds. Each kind of secret has its case here.
func textOf(e config.Entry, blobs config.Blobs, keys *secret.HostKeys) ([]byte, error) {
	if e.Secret != config.AgeSecret {
		return nil, fmt.Errorf("this mcagent knows no secret of the kind %q; upgrade it", e.Secret)
	}
	ciphertext, err := blob.ReadAll(blobs, e.Content.Digest)
	if err != nil {
		return nil, err
	}
	return keys.Decrypt(ciphertext)
}

// sealFingerprint encrypts the fingerprint of a saved plan on a host with secrets, since
// it would confirm a guess at one. Planning changes nothing, so before the first
// secret has brought the state's key, it uses the host's.
func (pl Planner) sealFingerprint(p *Proposal) ([]byte, error) {
	fingerprint := []byte(p.Fingerprint())
	if p.Target.Config.HasSecrets() && !pl.Store.Key.Exists() {
		return secret.ReadHostKeys(pl.Host.ReadFile).Encrypt(fingerprint)
	}
	return pl.Store.Key.Seal(fingerprint)
}

// unsealFingerprint gives "" for one that another host has sealed.
func (pl Planner) unsealFingerprint(sealed []byte) string {
	fingerprint, err := pl.Store.Key.Unseal(sealed)
	if err != nil {
		fingerprint, _ = secret.ReadHostKeys(pl.Host.ReadFile).Decrypt(sealed)
	}
	return string(fingerprint)
}
