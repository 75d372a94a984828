package revocation

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/internal/sshkey"
	"github.com/mcagent/mcagent/test/rig"
)

// The tests of the daemon follow revocations through updates, rollbacks and repairs.

const (
	a, b, c  = "ssh-ed25519 AAAA a\n", "ssh-ed25519 BBBB b\n", "ssh-ed25519 CCCC c\n"
	keysPath = "/home/core/.ssh/authorized_keys"
)

func keys(lines ...string) sshkey.Set { return sshkey.In([]byte(strings.Join(lines, "")), "core") }

func TestAKeyReturnsToItsPlace(t *testing.T) {
	for _, tc := range []struct{ name, text, declared, revoked, want string }{
		{"before the rest", b, a + b, a, a + b},
		{"before others' lines", b + c, a + b, a, a + b + c},
		{"while another stays revoked", b, a + b + c, a + c, a + b},
		{"with no last newline", b, b + "ssh-ed25519 AAAA", a, b + "ssh-ed25519 AAAA"},
		{"not glued to others' lines", b + c, b + "ssh-ed25519 AAAA", a, b + c + "ssh-ed25519 AAAA"},
		{"not inside a comment", "# " + b, a + b, a, "# " + b + a},
		{"after an unfinished line", "# mine", a, a, "# mine\n" + a},
	} {
		rig.Equal(t, tc.name, string(putBack([]byte(tc.text), []byte(tc.declared), "core", keys(a), keys(tc.revoked))), tc.want)
	}
}

func keeperOn(t *testing.T, files map[string]string) Keeper {
	t.Helper()
	root := t.TempDir()
	for path, text := range files {
		rig.Must(t, os.MkdirAll(filepath.Dir(root+path), 0o700))
		rig.Must(t, os.WriteFile(root+path, []byte(text), 0o640))
	}
	h, err := host.Open(root)
	rig.Must(t, err)
	t.Cleanup(func() { _ = h.Close() })
	return Keeper{Host: h}
}

func TestOnlyDeclaredKeysAreRemoved(t *testing.T) {
	k := keeperOn(t, map[string]string{keysPath: a + b + c})
	removed, err := k.remove(keyFile{keysPath, "core", [][]byte{[]byte(a + b)}}, keys(a, c))
	rig.Must(t, err)
	rig.Equal(t, "the keys that were removed", len(removed), 1)
	node, text, err := k.read(keysPath)
	rig.Must(t, err)
	rig.Equal(t, "the file", string(text), b+c)
	rig.Equal(t, "its mode", node.Mode, 0o640)
}

func TestALinkIsReportedAndNotFollowed(t *testing.T) {
	for link, target := range map[string]string{keysPath: "../other/authorized_keys", "/home/core/.ssh": "other"} {
		const other = "/home/core/other/authorized_keys"
		k := keeperOn(t, map[string]string{other: a})
		rig.Must(t, os.MkdirAll(filepath.Dir(k.Host.Dir()+link), 0o700))
		rig.Must(t, os.Symlink(target, k.Host.Dir()+link))
		if _, err := k.remove(keyFile{keysPath, "core", [][]byte{[]byte(a)}}, keys(a)); err == nil || !strings.Contains(err.Error(), "symbolic link") {
			t.Errorf("with a link at %s: got %v", link, err)
		}
		_, text, err := k.read(other)
		rig.Must(t, err)
		rig.Equal(t, "the file behind "+link, string(text), a)
	}
}
