package secret

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"golang.org/x/crypto/ssh"

	"github.com/mcagent/mcagent/test/rig"
)

func TestAHostDecryptsWithEitherKeyAndNamesThem(t *testing.T) {
	_, private, _ := ed25519.GenerateKey(nil)
	block, _ := ssh.MarshalPrivateKey(private, "")
	signer, _ := ssh.NewSignerFromKey(private)
	sshRecipient, _ := agessh.NewEd25519Recipient(signer.PublicKey())
	sshKey, sshPublic := string(pem.EncodeToMemory(block)), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))
	own, _ := age.GenerateX25519Identity()
	other, _ := age.GenerateX25519Identity()
	hybrid, _ := age.GenerateHybridIdentity()
	to := func(r age.Recipient) []byte {
		ciphertext, err := encrypt([]byte("text"), r)
		rig.Must(t, err)
		return ciphertext
	}
	both, whole := rig.Files{AgeKeyFile: own.String(), SSHKeyFile: sshKey}, to(own.Recipient())
	for name, c := range map[string]struct {
		files      rig.Files
		ciphertext []byte
		errorHas   []string
	}{
		"the age key":              {files: both, ciphertext: whole},
		"the SSH key":              {files: both, ciphertext: to(sshRecipient)},
		"a post-quantum key":       {files: rig.Files{AgeKeyFile: hybrid.String()}, ciphertext: to(hybrid.Recipient())},
		"a key saved on Windows":   {files: rig.Files{AgeKeyFile: "\ufeff# ours\r\n" + own.String() + "\r\n"}, ciphertext: whole},
		"beside a damaged age key": {files: rig.Files{AgeKeyFile: "x", SSHKeyFile: sshKey}, ciphertext: to(sshRecipient)},
		"for another host":         {both, to(other.Recipient()), []string{AgeKeyFile + " has " + own.Recipient().String(), SSHKeyFile + " has " + sshPublic}},
		"no key":                   {nil, whole, []string{"neither " + AgeKeyFile + " nor " + SSHKeyFile}},
		"a damaged key":            {rig.Files{AgeKeyFile: own.String() + "X"}, whole, []string{AgeKeyFile + " is damaged"}},
		"cut short":                {both, whole[:len(whole)-1], []string{"cut short"}},
	} {
		t.Run(name, func(t *testing.T) {
			text, err := ReadHostKeys(func(path string) ([]byte, error) {
				if text, ok := c.files[path]; ok {
					return []byte(text), nil
				}
				return nil, fs.ErrNotExist
			}).Decrypt(c.ciphertext)
			if c.errorHas == nil {
				rig.Must(t, err)
				rig.Equal(t, "the text", string(text), "text")
			} else if err == nil || strings.Contains(err.Error(), "AGE-SECRET-KEY") {
				t.Fatalf("got the error %v", err)
			} else {
				rig.Contains(t, err.Error(), c.errorHas...)
			}
		})
	}
}

func TestTheStateKeySealsOnceItExists(t *testing.T) {
	key := StateKey(filepath.Join(t.TempDir(), "key"))
	data, err := key.Seal([]byte("the text"))
	rig.Must(t, err)
	rig.Equal(t, "with no key", string(data), "the text")

	rig.Must(t, key.Create())
	sealed, err := key.Seal(data)
	rig.Must(t, errors.Join(err, key.Create()))
	rig.Equal(t, "in clear", strings.Contains(string(sealed), "the text"), false)
	data, err = key.Unseal(sealed)
	rig.Must(t, err)
	rig.Equal(t, "unsealed", string(data), "the text")

	_, err = key.Unseal(sealed[:len(sealed)-1])
	rig.Equal(t, "cut short", errors.Is(err, ErrDamaged), true)
	rig.Must(t, os.Remove(string(key)))
	_, err = key.Unseal(sealed)
	rig.Equal(t, "with the key gone", errors.Is(err, ErrNoStateKey), true)
	rig.Must(t, key.Create())
	_, err = key.Unseal(sealed)
	rig.Equal(t, "with another key", errors.Is(err, ErrNoStateKey), true)
}
