package sshkey

import (
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
)

// Declared is the keys of one config.
type Declared struct {
	Keys Set
	// Unreadable names the users who have a file of keys that is a secret or was not fetched.
	Unreadable []string
}

// DeclaredBy returns the keys of a config's users and of its authorized_keys files.
func DeclaredBy(c *config.Resolved) (d Declared, err error) {
	var sets []Set
	for _, u := range c.Users {
		sets = append(sets, In([]byte(strings.Join(u.SSHKeys, "\n")), u.Name))
	}
	for i := range c.Entries {
		e := &c.Entries[i]
		user, isKeyFile := UserOf(c, e)
		if !isKeyFile {
			continue
		}
		texts, whole, err := Texts(c, e)
		if err != nil {
			return d, err
		}
		if !whole {
			d.Unreadable = append(d.Unreadable, user)
		}
		for _, text := range texts {
			sets = append(sets, In(text, user))
		}
	}
	d.Keys = Union(sets...)
	return d, nil
}

// maxFileSize is far above that of any real list of keys.
const maxFileSize = 16 << 20

// Texts returns an entry's contents, if it has any, and then each text that it appends.
// One that cannot be known is nil, and whole is then false.
func Texts(c *config.Resolved, e *config.Entry) (texts [][]byte, whole bool, err error) {
	parts := e.Append
	if e.Content != nil {
		parts = slices.Concat([]config.Content{*e.Content}, e.Append)
	}
	texts, whole = make([][]byte, len(parts)), true
	for i, part := range parts {
		if e.Secret != "" || part.Digest == "" || part.Size > maxFileSize {
			whole = false
		} else if texts[i], err = read(c.Blobs, part.Digest); err != nil {
			return nil, false, fmt.Errorf("cannot read the keys that %s is to have: %w", e.Path, err)
		}
	}
	return texts, whole, nil
}

func read(blobs config.Blobs, digest string) ([]byte, error) {
	r, err := blobs.Open(digest)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// UserOf reports whether an entry is an authorized_keys file, and whose. It goes by the
// config alone, so that a pool and each of its hosts come to the same answer. A file
// whose path names no user, such as one for all users, has that path in place of a name.
func UserOf(c *config.Resolved, e *config.Entry) (user string, isKeyFile bool) {
	if e.Type != config.File || !strings.Contains(e.Path, "/authorized_keys") {
		return "", false
	}
	inKeyDir := slices.Contains([]string{"authorized_keys", "authorized_keys.d"}, path.Base(path.Dir(e.Path)))
	if name := path.Base(e.Path); !inKeyDir && name != "authorized_keys" && name != "authorized_keys2" {
		return "", false
	}
	switch home, _, inHome := strings.Cut(e.Path, "/.ssh/"); {
	case inHome:
		return userOfHome(c, e, home), true
	case inKeyDir:
		return path.Base(e.Path), true
	}
	return e.Path, true
}

func userOfHome(c *config.Resolved, e *config.Entry, home string) string {
	i := slices.IndexFunc(c.Users, func(u config.User) bool { return u.Home != "" && path.Clean(u.Home) == home })
	switch {
	case home == "/root" || home == "/var/roothome":
		return "root"
	case i >= 0:
		return c.Users[i].Name
	case path.Base(path.Dir(home)) != "home" && e.User.Name != "" && e.User.Name != "root":
		return e.User.Name
	}
	return path.Base(home)
}
