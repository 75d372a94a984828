package revocation

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/blob"
	"github.com/mcagent/mcagent/pkg/internal/sshkey"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
)

// keyFile is a file in which one generation has keys of one user.
type keyFile struct {
	// path is real.
	path, user string
	// texts are what the config declares there: contents, appended texts, or a user's single keys.
	texts [][]byte
}

func (f keyFile) keys() sshkey.Set { return sshkey.In(bytes.Join(f.texts, []byte("\n")), f.user) }

func keysOf(files []keyFile) sshkey.Set {
	var sets []sshkey.Set
	for _, f := range files {
		sets = append(sets, f.keys())
	}
	return sshkey.Union(sets...)
}

// written lists the generations whose keys the host's files may have.
func written(s *store.State) []*store.Generation {
	list := []*store.Generation{s.Current()}
	if t := s.Open; t != nil {
		if list = append(list, t.Base); t.OwnWriteBegun {
			list = append(list, &t.Target)
		}
	}
	return list
}

// filesOf passes over a generation that is nil.
func (k Keeper) filesOf(generations ...*store.Generation) (files []keyFile, err error) {
	for _, g := range generations {
		if g == nil {
			continue
		}
		c, ledger := config.Resolved{Blobs: k.Store.Blobs}, plan.Ledger{}
		if err := cmp.Or(blob.ReadJSON(c.Blobs, g.Config, &c), blob.ReadJSON(c.Blobs, g.Ledger, &ledger)); err != nil {
			return nil, fmt.Errorf("cannot read the SSH keys of generation %d: %w", g.Number, err)
		}
		for i := range c.Entries {
			e := &c.Entries[i]
			user, isKeyFile := sshkey.UserOf(&c, e)
			if !isKeyFile {
				continue
			}
			f := keyFile{path: ledger.RealPath(e.Path), user: user}
			if f.texts, _, err = sshkey.Texts(&c, e); err != nil {
				return nil, err
			}
			if f.path != "" {
				files = append(files, f)
			}
		}
		for _, u := range c.Users {
			var lines [][]byte
			for _, line := range u.SSHKeys {
				lines = append(lines, []byte(line+"\n"))
			}
			for _, path := range slices.Sorted(maps.Keys(ledger.Keys[u.Name])) {
				files = append(files, keyFile{path, u.Name, lines})
			}
		}
	}
	return files, nil
}

// maxFileSize bounds a file that its owner can grow at will.
const maxFileSize = 64 << 20

// read follows no link. A file that is missing has an Absent node.
func (k Keeper) read(path string) (node plan.Node, text []byte, err error) {
	tree := k.Host.Tree()
	switch node, err = tree.Stat(path); {
	case err != nil:
		return node, nil, err
	case node.Type == plan.Absent && !k.Host.Exists(path):
		return node, nil, nil
	case node.Type == plan.Absent:
		return node, nil, fmt.Errorf("cannot edit %s: a symbolic link has taken the place of its directory; undo that", path)
	case node.Type != plan.File:
		return node, nil, fmt.Errorf("cannot edit %s: it is %s; make it a regular file again", path, node.Type.Describe())
	case node.Content.Size > maxFileSize:
		return node, nil, fmt.Errorf("cannot edit %s: it is larger than %d MiB; shorten it", path, maxFileSize>>20)
	}
	if node, err = tree.Inspect(path); err != nil {
		return node, nil, err
	}
	r, err := tree.Open(path)
	if err != nil {
		return node, nil, err
	}
	defer r.Close()
	text, err = io.ReadAll(io.LimitReader(r, maxFileSize))
	return node, text, err
}

// remove takes those of the revoked keys that f declares out of it, and returns the ones that were there.
func (k Keeper) remove(f keyFile, revoked sshkey.Set) (sshkey.Set, error) {
	if revoked = f.keys().Only(revoked.Has); len(revoked) == 0 {
		return nil, nil
	}
	node, text, err := k.read(f.path)
	found := sshkey.In(text, f.user).Only(revoked.Has)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	op := plan.RecordOp{Path: f.path, Format: plan.AuthorizedKeys, Before: node, After: node}
	for line := range strings.Lines(string(text)) {
		if found.Has(sshkey.Key{User: f.user, Fingerprint: sshkey.Fingerprint(line)}) {
			op.Edits = append(op.Edits, plan.RecordEdit{Key: op.Format.Key(line)})
		}
	}
	return found, k.Host.Write(plan.Work{Records: []plan.RecordOp{op}}, nil)
}

// restore puts those of the wanted keys that f declares back into it, and returns the ones
// that were missing. revoked has all keys that were kept out, the wanted ones too.
func (k Keeper) restore(f keyFile, wanted, revoked sshkey.Set) (sshkey.Set, error) {
	if wanted = f.keys().Only(wanted.Has); len(wanted) == 0 {
		return nil, nil
	}
	node, text, err := k.read(f.path)
	missing := wanted.Minus(sshkey.In(text, f.user))
	// A file that someone has deleted is drift, which the policy decides on.
	if err != nil || len(missing) == 0 || node.Type == plan.Absent {
		return nil, err
	}
	for _, declared := range f.texts {
		text = putBack(text, declared, f.user, missing, revoked)
	}
	blobs, after := config.MemBlobs{}, node
	after.Content = blobs.Add(text)
	return missing, k.Host.Write(plan.Work{Paths: []plan.PathOp{{Path: f.path, Before: node, After: after}}}, blobs)
}

// putBack returns a file's text with the missing keys of one declared text. They return to their
// places if the rest of that is still whole, so that the file is as declared again, and else to the end.
func putBack(text, declared []byte, user string, missing, revoked sshkey.Set) []byte {
	have, want := sshkey.Without(declared, user, revoked.Has), sshkey.Without(declared, user, revoked.Minus(missing).Has)
	if len(have) == len(want) {
		return text
	}
	// Both begin with a newline, so that only whole lines match.
	newline := []byte("\n")
	if at := bytes.Index(slices.Concat(newline, text), slices.Concat(newline, have)); at >= 0 && len(have) > 0 {
		rest := text[at+len(have):]
		if len(rest) == 0 || bytes.HasSuffix(have, newline) && bytes.HasSuffix(want, newline) {
			return slices.Concat(text[:at], want, rest)
		}
	}
	for line := range bytes.Lines(want) {
		if missing.Has(sshkey.Key{User: user, Fingerprint: sshkey.Fingerprint(string(line))}) {
			if len(text) > 0 && !bytes.HasSuffix(text, newline) {
				text = append(text, '\n')
			}
			text = append(text, line...)
		}
	}
	return text
}
