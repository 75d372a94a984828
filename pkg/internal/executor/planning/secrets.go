package planning

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/blob"
	"github.com/mcagent/mcagent/pkg/internal/kubesecret"
	"github.com/mcagent/mcagent/pkg/internal/secret"
	"github.com/mcagent/mcagent/pkg/plan"
)

// decryptSecrets adds the texts of the new config's secrets to the facts. A secret that
// the host has, or rolls back to, is in the store, so it outlasts the key that it came by.
func (pl Planner) decryptSecrets(ctx context.Context, in *plan.Input, t Target) error {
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
		_, stored := in.SecretText(*e.Content)
		if stored && e.Secret == config.KubernetesSecret {
			continue // To ask for its key would wait for a cluster that may be away.
		}
		switch text, err := t.textOf(ctx, e, keys); {
		case err == nil:
			in.Facts.Secrets[e.Content.Digest] = texts.Add(text)
		case !stored && !errors.Is(err, kubesecret.ErrUnknown):
			failures = append(failures, fmt.Errorf("cannot decrypt the secret %s: %w", e.Path, err))
		}
	}
	return errors.Join(failures...)
}

// textOf gives what the file of a secret holds. Each kind of secret has its case here.
func (t Target) textOf(ctx context.Context, e config.Entry, keys *secret.HostKeys) ([]byte, error) {
	content, err := blob.ReadAll(t.Config.Blobs, e.Content.Digest)
	if err != nil {
		return nil, err
	}
	switch e.Secret {
	case config.AgeSecret:
		return keys.Decrypt(content)
	case config.KubernetesSecret:
		source, err := kubesecret.Decode(content)
		if err != nil || t.DecryptSecret == nil {
			return nil, cmp.Or(err, kubesecret.ErrNoCluster)
		}
		return t.DecryptSecret(ctx, source)
	}
	return nil, fmt.Errorf("this mcagent knows no secret of the kind %q; upgrade it", e.Secret)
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
