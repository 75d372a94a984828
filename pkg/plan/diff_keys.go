package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/policy"
)

// declaredKeys maps each of a user's keys to its lines.
func declaredKeys(u *config.User) map[string]string {
	if u == nil || u.Absent {
		return nil
	}
	var lines []string
	for line := range strings.Lines(strings.Join(u.SSHKeys, "\n")) {
		lines = append(lines, strings.TrimSpace(line))
	}
	slices.Sort(lines)
	return AuthorizedKeys.records([]byte(strings.Join(slices.Compact(lines), "\n")))
}

// diffKeys puts each declared key where sshd reads it, and revokes each dropped one.
func (d *differ) diffKeys(a *accounts) error {
	names := map[string]bool{}
	for _, u := range slices.Concat(d.From.Users, d.To.Users) {
		if len(u.SSHKeys) > 0 {
			names[u.Name] = true
		}
	}
	if len(names) == 0 {
		return nil
	}
	sshd := readSSHD(d.after)
	for _, name := range sortedKeys(names) {
		k := &keyring{d: d, name: name, old: declaredKeys(findUser(d.From, name)), keys: declaredKeys(findUser(d.To, name))}
		if err := k.diff(a, sshd); err != nil {
			return fmt.Errorf("cannot set the SSH keys of user %s: %w", name, err)
		}
	}
	return nil
}

// keyring is one user's keys and the files that hold them.
type keyring struct {
	d         *differ
	name      string
	user      login
	old, keys map[string]string
	// target takes the new keys. It is one of read, the files in which a key
	// counts, which are among files, those from which a key is revoked.
	target      *sheet
	read, files []*sheet
	// common has the files that serve other users too.
	common map[*sheet]bool
	// unread says why sshd will not read the keys, if it will not.
	unread string
}

func (k *keyring) diff(a *accounts, sshd *sshdConfig) error {
	d := k.d
	var ok bool
	if k.user, ok = loginOf(cmp.Or(a.passwd.find(k.name), a.passwd.onHost[k.name])); !ok {
		// The account is gone, and that drift stays; or it is gone with its keys.
		k.keys = nil
	}
	if ok {
		if err := k.locate(a, sshd); err != nil {
			return err
		}
	}
	for _, file := range sortedKeys(d.Facts.Ledger.Keys[k.name]) {
		s, err := k.open(file)
		if err != nil {
			return err
		}
		s.made = d.Facts.Ledger.Keys[k.name][file]
	}
	edited := make([]map[string]string, len(k.files))
	for i, s := range k.files {
		edited[i] = maps.Clone(s.edited)
	}
	k.edit()
	if c, changed := k.change(edited); changed && d.leaves(c) {
		for i, s := range k.files {
			s.edited, s.keys = edited[i], s.keys[:len(edited[i])]
		}
		k.record(d.Facts.Ledger.Keys[k.name])
		return nil
	} else if changed {
		d.changes = append(d.changes, c)
		k.warn(c)
	}
	return k.commit(a)
}

// locate finds the files in which sshd looks for the user's keys.
func (k *keyring) locate(a *accounts, sshd *sshdConfig) error {
	groups := a.groupsOf(k.user)
	patterns := sshd.keyPatterns(k.user, groups)
	fragment, target := path.Join(k.user.home, ignitionKeys), ""
	k.common = map[*sheet]bool{}
	for _, p := range patterns {
		// A key in a file that serves all would let its holder in as anyone. Root may be anyone anyway.
		usable := !p.common || k.user.uid == 0
		if p.matches(fragment) {
			target = fragment
		} else if target == "" && usable && !isGlob(p.path) {
			target = p.path
		}
		if _, err := k.d.follow(path.Dir(p.path)); err != nil {
			return err
		}
		for _, file := range expandGlob(k.d.after, p.path) {
			if node := k.d.after.Stat(file); !usable || node.Type != File {
				continue
			}
			s, err := k.open(file)
			if err != nil {
				return err
			}
			k.read, k.common[s] = append(k.read, s), p.common
		}
	}
	if k.d.after.Stat(fragment).Type == File {
		s, err := k.open(fragment)
		if err != nil {
			return err
		}
		if !sshd.found {
			k.read = append(k.read, s)
		}
	}
	if target == "" {
		target, k.unread = path.Join(k.user.home, defaultKeys), "its AuthorizedKeysFile names no file of this user's own"
	}
	if value := sshd.value("pubkeyauthentication", k.name, groups); len(value) > 0 && strings.EqualFold(value[0], "no") {
		k.unread = "PubkeyAuthentication is off"
	}
	if len(k.keys) == 0 {
		return nil
	}
	var err error
	k.target, err = k.open(target)
	k.read = append(k.read, k.target)
	return err
}

func (a *accounts) groupsOf(user login) []string {
	return slices.DeleteFunc(slices.Concat(a.group.all(), sortedKeys(a.group.vendor)), func(name string) bool {
		gid, _ := number(a.group.find(name), fieldID)
		return gid != user.gid && !slices.Contains(members(a.group.find(name)), user.name)
	})
}

func (k *keyring) open(file string) (*sheet, error) {
	// sshd reads as the user, so a file outside the home must be open to all.
	create := Node{Type: File, Mode: 0o644}
	if k.user.home != "/" && within(file, k.user.home) {
		create = Node{Type: File, Mode: 0o600, UID: k.user.uid, GID: k.user.gid}
	}
	s, err := k.d.sheet(file, AuthorizedKeys, create)
	if err != nil {
		return nil, err
	}
	if state, _ := k.d.wayToState(); within(s.path, state) {
		return nil, fmt.Errorf("%s is in mcagent's state directory", file)
	}
	if !slices.Contains(k.files, s) {
		k.files = append(k.files, s)
	}
	return s, nil
}

func (k *keyring) edit() {
	exclusive := k.d.Policy != nil && k.d.Policy.ExclusiveSSHKeys && findUser(k.d.To, k.name) != nil
	placed := map[string]bool{}
	for _, s := range k.files {
		read := slices.Contains(k.read, s)
		_, ours := k.d.Facts.Ledger.Keys[k.name][s.path]
		for _, id := range s.all() {
			line, declared := k.keys[id]
			_, wasDeclared := k.old[id]
			switch {
			case declared && read:
				if placed[id] = true; !sameKeyLines(s.get(id), line) {
					s.set(id, line)
				}
			case declared && !ours:
			case wasDeclared, exclusive && read && !k.common[s] && !k.d.declaresContents(s.path):
				s.set(id, "")
			}
		}
	}
	// New keys go in the order of the config.
	if u := findUser(k.d.To, k.name); k.target != nil {
		for line := range strings.Lines(strings.Join(u.SSHKeys, "\n")) {
			if id := AuthorizedKeys.key(line); id != "" && !placed[id] {
				k.target.set(id, k.keys[id])
			}
		}
	}
}

func (d *differ) declaresContents(file string) bool {
	it := d.items[file]
	return it != nil && it.entry != nil && !it.claim.Shared
}

func sameKeyLines(a, b string) bool {
	normal := func(lines string) []string {
		var list []string
		for line := range strings.Lines(lines) {
			list = append(list, strings.TrimSpace(line))
		}
		slices.Sort(list)
		return slices.Compact(list)
	}
	return slices.Equal(normal(a), normal(b))
}

// change names what this user's edits do to the host. Earlier has those of other users.
func (k *keyring) change(earlier []map[string]string) (policy.Change, bool) {
	c := policy.Change{Kind: policy.KindSSHKeys, Name: k.name, Op: opOf(len(k.old) > 0, len(k.keys) > 0)}
	for i, s := range k.files {
		ids := s.keys
		if k.d.items[s.path] != nil {
			// A file that is written whole loses the keys that are not put back.
			ids = slices.Concat(ids, sortedKeys(k.old))
		}
		for _, id := range ids {
			if line, ok := earlier[i][id]; ok && line == s.get(id) || s.onHost[id] == s.get(id) {
				continue
			}
			verb := "change "
			if s.onHost[id] == "" {
				verb = "add "
			} else if s.get(id) == "" {
				verb = "remove "
			}
			if detail := verb + fingerprint(id); !slices.Contains(c.Details, detail) {
				c.Details = append(c.Details, detail)
			}
			c.Paths = append(c.Paths, s.path)
		}
	}
	slices.Sort(c.Paths)
	c.Paths = slices.Compact(c.Paths)
	redeclared := !maps.Equal(k.old, k.keys)
	switch {
	case len(c.Paths) == 0:
		c.Effect = inertEffect(c.Op)
		return c, redeclared
	case c.Op == policy.Add:
		c.Effect = policy.Create
	case c.Op == policy.Remove:
		c.Effect = policy.Delete
	case redeclared || k.moves():
		c.Effect = policy.Update
	default:
		c.Effect = policy.Repair
	}
	return c, true
}

// moves reports whether the keys were in a file that sshd will no longer read.
func (k *keyring) moves() bool {
	return slices.ContainsFunc(k.files, func(s *sheet) bool {
		_, ours := k.d.Facts.Ledger.Keys[k.name][s.path]
		return ours && !slices.Contains(k.read, s)
	})
}

// fingerprint names a key as ssh-keygen -l does.
func fingerprint(id string) string {
	keyType, encoded, _ := strings.Cut(id, " ")
	blob, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || !isKeyType(keyType) {
		return "a malformed key"
	}
	sum := sha256.Sum256(blob)
	return keyType + " SHA256:" + base64.RawStdEncoding.EncodeToString(sum[:])
}

func (k *keyring) warn(c policy.Change) {
	if k.unread != "" && len(k.keys) > 0 {
		k.d.warn("sshd will not read the SSH keys of user %s: %s", k.name, k.unread)
	}
	if !c.Inert() && !slices.ContainsFunc(k.read, func(s *sheet) bool { return len(s.all()) > 0 }) {
		k.d.warn("the last SSH key of user %s is removed", k.name)
	}
	if slices.ContainsFunc(sortedKeys(k.keys), func(id string) bool { return !parseKey(id).wellFormed }) {
		k.d.warn("user %s has an SSH key that is not a key type followed by base64; sshd will skip it", k.name)
	}
}

// commit shows the edits in the view, and notes which files hold the keys.
func (k *keyring) commit(a *accounts) error {
	d, files := k.d, map[string]bool{}
	for _, s := range k.files {
		if slices.Contains(k.read, s) && slices.ContainsFunc(s.all(), func(id string) bool { return k.keys[id] != "" }) {
			files[s.path], s.holdsOurs = s.made || d.host.stat(s.path).Type == Absent, true
		}
		if it := d.items[s.path]; it != nil && it.held {
			it.redeclared = it.redeclared || !maps.Equal(k.old, k.keys)
			if err := k.revokeFromOriginal(it); err != nil {
				return err
			}
		}
		d.flush(s)
	}
	k.record(files)
	if k.target == nil || !k.target.holdsOurs || k.target.create.Mode != 0o600 {
		return nil
	}
	home := d.after.Real(k.user.home)
	for dir := parent(k.target.path); dir != home && within(dir, home); dir = parent(dir) {
		d.keyDirs[dir] = Node{Type: Directory, Mode: 0o700, UID: k.user.uid, GID: k.user.gid}
	}
	return a.layHome(k.user, false)
}

func (k *keyring) record(files map[string]bool) {
	if len(files) == 0 {
		return
	}
	if k.d.ledger.Keys == nil {
		k.d.ledger.Keys = map[string]map[string]bool{}
	}
	k.d.ledger.Keys[k.name] = maps.Clone(files)
}

// revokeFromOriginal keeps a declared key from coming back with a saved file.
func (k *keyring) revokeFromOriginal(it *item) error {
	original := &it.claim.Original
	if original.Type != File || it.claim.Shared {
		return nil
	}
	text, err := k.d.read(original.Content)
	if err != nil {
		return err
	}
	op := RecordOp{Format: AuthorizedKeys}
	for _, id := range sortedKeys(k.old) {
		if k.keys[id] == "" {
			op.Edits = append(op.Edits, RecordEdit{Key: id})
		}
	}
	original.Content = k.d.made.Add(op.Apply(text))
	return nil
}
