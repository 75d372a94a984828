package kubesecret

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"golang.org/x/crypto/chacha20poly1305"
)

// RootKey is the controller's random key, from which all others are derived.
type RootKey []byte

// RootKeySize is its length in bytes.
const RootKeySize = 32

// RootKeyRef says where the controller keeps it.
func RootKeyRef() Ref { return Ref{Name: "mcagent-root-key", Key: "key"} }

// Key decrypts one version of one text, for one pool.
type Key [chacha20poly1305.KeySize]byte

const (
	versionBytes = 16
	// A text is padded to a multiple of paddingUnit, with paddingMark and then zeros, to hide a password's length.
	paddingUnit = 256
	paddingMark = "\x80"
)

func (root RootKey) derive(parts ...string) []byte {
	mac := hmac.New(sha256.New, root)
	for _, part := range parts {
		fmt.Fprintf(mac, "%d:%s", len(part), part)
	}
	return mac.Sum(nil)
}

// Key gives the key of a version for a pool's nodes. It is of no use for the version of another pool.
func (root RootKey) Key(pool, version string) Key { return Key(root.derive("key", pool, version)) }

// Encrypt gives equal bytes for equal input, since a render is named by its content. The
// nonce is fixed. That is safe because the key follows from the text, and so encrypts no other.
func (root RootKey) Encrypt(pool string, ref Ref, text []byte) Source {
	version := hex.EncodeToString(root.derive("version", pool, ref.Name, ref.Key, string(text))[:versionBytes])
	padded := make([]byte, (len(text)/paddingUnit+1)*paddingUnit)
	copy(padded[copy(padded, text):], paddingMark)
	key := root.Key(pool, version)
	aead, _ := chacha20poly1305.New(key[:]) // It fails only for a key of another size.
	return Source{Ref: ref, Version: version, Ciphertext: aead.Seal(nil, make([]byte, aead.NonceSize()), padded, nil)}
}

// Decrypt gives the text.
func (s Source) Decrypt(key Key) ([]byte, error) {
	aead, _ := chacha20poly1305.New(key[:]) // It fails only for a key of another size.
	padded, err := aead.Open(nil, make([]byte, aead.NonceSize()), s.Ciphertext, nil)
	if err != nil {
		return nil, errors.New("it was rendered for another pool, or before the Secret " + RootKeyRef().Name + " was replaced; give the node its pool's latest render")
	}
	return bytes.TrimSuffix(bytes.TrimRight(padded, "\x00"), []byte(paddingMark)), nil
}
