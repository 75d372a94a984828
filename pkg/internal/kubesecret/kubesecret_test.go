package kubesecret

import (
	"bytes"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/mcagent/mcagent/test/rig"
)

var (
	root  = RootKey(bytes.Repeat([]byte{1}, RootKeySize))
	token = Ref{Name: "web", Key: "token"}
)

func TestEachTextComesBackWhole(t *testing.T) {
	for _, text := range []string{"", "a b\n", "\x00", "\x80\x00\x00", strings.Repeat("\x80", paddingUnit-1), strings.Repeat("a", paddingUnit)} {
		source, err := Decode(root.Encrypt("worker", token, []byte(text)).Encode())
		rig.Must(t, err)
		got, err := source.Decrypt(root.Key("worker", source.Version))
		rig.Must(t, err)
		rig.Equal(t, "the text", string(got), text)
		rig.Equal(t, "the Secret", source.Ref, token)
	}
}

func TestARenderTellsNothingOfAText(t *testing.T) {
	const text = "the token of the web"
	source := root.Encrypt("worker", token, []byte(text))
	rig.Equal(t, "the trace", rig.Trace(source.Encode(), text), "")
	rig.Equal(t, "the same text again", string(root.Encrypt("worker", token, []byte(text)).Encode()), string(source.Encode()))
	for what, other := range map[string]Source{
		"text":     root.Encrypt("worker", token, []byte("short")),
		"pool":     root.Encrypt("other", token, []byte(text)),
		"Secret":   root.Encrypt("worker", Ref{Name: "db", Key: "token"}, []byte(text)),
		"root key": RootKey(bytes.Repeat([]byte{2}, RootKeySize)).Encrypt("worker", token, []byte(text)),
	} {
		rig.Equal(t, "the same version for another "+what, other.Version == source.Version, false)
		rig.Equal(t, "the length for another "+what, len(other.Ciphertext), len(source.Ciphertext))
		_, err := other.Decrypt(root.Key("worker", source.Version))
		rig.Equal(t, "decrypted for another "+what, err == nil, false)
	}
	_, err := source.Decrypt(root.Key("other", source.Version))
	rig.Equal(t, "decrypted by a node of another pool", err == nil, false)
}

func TestOnlyItsAgentOpensAnEnvelope(t *testing.T) {
	agent, _ := age.GenerateX25519Identity()
	other, _ := age.GenerateX25519Identity()
	sent := Delivery{Root: root, Pool: "worker", Recipient: agent.Recipient().String(), Versions: []string{"a", "b"}}
	envelope, err := sent.Envelope()
	rig.Must(t, err)
	key, _ := envelope.Key(agent, "a")
	rig.Equal(t, "the key", key, root.Key("worker", "a"))
	_, found := envelope.Key(agent, "c")
	rig.Equal(t, "a key that was not sent", found, false)
	_, found = envelope.Key(other, "a")
	rig.Equal(t, "a key for another agent", found, false)

	rig.Equal(t, "the same versions", envelope.Holds(Delivery{root, "worker", sent.Recipient, []string{"b", "a", "b"}}), true)
	for what, d := range map[string]Delivery{
		"versions": {root, "worker", sent.Recipient, []string{"a"}},
		"pool":     {root, "other", sent.Recipient, sent.Versions},
		"agent":    {root, "worker", other.Recipient().String(), sent.Versions},
		"root key": {RootKey("another"), "worker", sent.Recipient, sent.Versions},
	} {
		rig.Equal(t, "the same envelope for another "+what, envelope.Holds(d), false)
	}
}
