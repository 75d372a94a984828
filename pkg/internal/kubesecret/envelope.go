package kubesecret

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"filippo.io/age"
)

// Envelope has some keys, encrypted with age to one agent. It is "LABEL:BASE64". Encrypting
// gives other bytes each time, so the label tells the controller what it has sent.
type Envelope string

// Delivery is what goes into an envelope.
type Delivery struct {
	Root RootKey
	// Pool is the node's, as the controller has worked it out.
	Pool string
	// Recipient is the public key of the node's agent.
	Recipient string
	Versions  []string
}

func (d Delivery) label() string {
	versions := slices.Compact(slices.Sorted(slices.Values(d.Versions)))
	return fmt.Sprintf("%x:", d.Root.derive(append([]string{"label", d.Pool, d.Recipient}, versions...)...)[:versionBytes])
}

// Holds reports whether e was made of d.
func (e Envelope) Holds(d Delivery) bool { return strings.HasPrefix(string(e), d.label()) }

// Envelope encrypts the keys. It fails for a recipient that is no public key.
func (d Delivery) Envelope() (Envelope, error) {
	recipient, err := age.ParseX25519Recipient(d.Recipient)
	if err != nil {
		return "", err
	}
	keys := map[string][]byte{}
	for _, version := range d.Versions {
		key := d.Root.Key(d.Pool, version)
		keys[version] = key[:]
	}
	var ciphertext bytes.Buffer
	w, err := age.Encrypt(&ciphertext, recipient)
	if err != nil {
		return "", err
	}
	err = errors.Join(json.NewEncoder(w).Encode(keys), w.Close())
	return Envelope(d.label() + base64.StdEncoding.EncodeToString(ciphertext.Bytes())), err
}

// Key returns the key of a version, if the envelope is for this identity and has it.
func (e Envelope) Key(identity age.Identity, version string) (Key, bool) {
	_, ciphertext, _ := strings.Cut(string(e), ":")
	r, err := age.Decrypt(base64.NewDecoder(base64.StdEncoding, strings.NewReader(ciphertext)), identity)
	var keys map[string][]byte
	if err != nil || json.NewDecoder(r).Decode(&keys) != nil || len(keys[version]) != len(Key{}) {
		return Key{}, false
	}
	return Key(keys[version]), true
}
