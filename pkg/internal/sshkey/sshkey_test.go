package sshkey

import (
	"slices"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
)

func TestParse(t *testing.T) {
	type key struct {
		id         string
		wellFormed bool
	}
	for line, want := range map[string]key{
		" ssh-ed25519 AAAA a comment\n":   {"ssh-ed25519 AAAA", true},
		`from="a b",no-pty sk-ecdsa AAAA`: {"sk-ecdsa AAAA", true},
		"AAAA without a type":             {"AAAA without a type", false},
		"ssh-rsa":                         {"ssh-rsa", false},
	} {
		if id, ok := Parse(line); (key{id, ok}) != want {
			t.Errorf("Parse(%q) = %v, want %v", line, key{id, ok}, want)
		}
	}
}

func TestWithoutDropsEachSpellingOfAKeyAndNothingElse(t *testing.T) {
	const kept = "# ssh-ed25519 AAAA\r\n\nssh-ed25519 BBBB\nnonsense"
	drop := In([]byte("ssh-ed25519 AAAA"), "core")
	text := []byte("ssh-ed25519 AAAA laptop\r\n  from=\"a b\" ssh-ed25519 AAAA\n" + kept)
	if got := Without(text, "core", drop.Has); string(got) != kept {
		t.Errorf("got %q", got)
	}
	if got := Without(text, "other", drop.Has); string(got) != string(text) {
		t.Errorf("another user's file became %q", got)
	}
}

func TestWhoseKeysAFileHas(t *testing.T) {
	c := &config.Resolved{Users: []config.User{{Name: "git", Home: "/srv/repos/"}}}
	for path, want := range map[string]string{
		"/home/core/.ssh/authorized_keys":                "core",
		"/var/home/core/.ssh/authorized_keys.d/ignition": "core",
		"/root/.ssh/authorized_keys2":                    "root",
		"/srv/repos/.ssh/authorized_keys":                "git",
		"/var/lib/pgsql/.ssh/authorized_keys":            "owner",
		"/etc/ssh/authorized_keys/core":                  "core",
		"/etc/ssh/authorized_keys":                       "/etc/ssh/authorized_keys",
		"/home/core/.ssh/authorized_keys.bak":            "",
		"/home/core/.ssh/known_hosts":                    "",
		"/etc/ssh/revoked_keys":                          "",
	} {
		got, ok := UserOf(c, &config.Entry{Path: path, Type: config.File, User: config.Owner{Name: "owner"}})
		if got != want || ok != (want != "") {
			t.Errorf("%s: got %q and %t, want %q", path, got, ok, want)
		}
	}
}

func TestAKeyIsTheSameWhereverItIsDeclared(t *testing.T) {
	const path = "/home/core/.ssh/authorized_keys"
	blobs := config.MemBlobs{}
	text := blobs.Add([]byte("no-pty ssh-ed25519 AAAA another comment\r\n"))
	want := In([]byte("ssh-ed25519 AAAA"), "core")
	for name, c := range map[string]config.Resolved{
		"a user":    {Users: []config.User{{Name: "core", SSHKeys: []string{"ssh-ed25519 AAAA laptop"}}}},
		"a file":    {Entries: []config.Entry{{Path: path, Type: config.File, Content: &text}}},
		"an append": {Entries: []config.Entry{{Path: path, Type: config.File, Append: []config.Content{text}}}},
	} {
		c.Blobs = blobs
		if got, err := DeclaredBy(&c); err != nil || !slices.Equal(got.Keys, want) || got.Unreadable != nil {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
	secret := config.Resolved{Blobs: blobs, Entries: []config.Entry{{Path: path, Type: config.File, Content: &text, Secret: config.AgeSecret}}}
	if got, err := DeclaredBy(&secret); err != nil || got.Keys != nil || !slices.Equal(got.Unreadable, []string{"core"}) {
		t.Errorf("a secret: got %v, %v", got, err)
	}
}
