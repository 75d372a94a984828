// Package packages asks a host's package manager which files it has installed, and has
// it install and remove packages.
//
// To change packages, call [Detect], [Manager.Facts] and [Manager.Resolve], which change
// nothing, and then [Workspace.Keep] and [Manager.Apply].
package packages

import (
	"context"
	"crypto/md5" //nolint:gosec // It is what dpkg records.
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/plan"
)

// backends read the databases. Each reports whether it has read all of one that lists something.
var backends = []func(context.Context, *host.Host, *index) bool{readDpkg, readRPM}

// index has the digests that packages give their files, by the last element of the
// path, since a package may know /usr/bin/sh as /bin/sh.
type index struct {
	byName map[string][]shipped
	// complete says that a path which is not in it belongs to no package.
	complete bool
}

type shipped struct{ path, digest string }

func (x *index) add(file, digest string) {
	name := path.Base(file)
	x.byName[name] = append(x.byName[name], shipped{file, digest})
}

// Database answers for a host's package manager. It is read at the first question.
type Database struct {
	host *host.Host
	tree plan.Tree
	read func() *index
	// links is read only for a path that is a link, since it costs as much again.
	links func() map[string][]shippedLink
}

// Open gives the database of a host, whose files are read through tree.
func Open(ctx context.Context, h *host.Host, tree plan.Tree) *Database {
	d := &Database{host: h, tree: tree, read: sync.OnceValue(func() *index {
		x := &index{byName: map[string][]shipped{}}
		for _, backend := range backends {
			if x.complete = backend(ctx, h, x); x.complete {
				break
			}
		}
		return x
	})}
	d.links = sync.OnceValue(func() map[string][]shippedLink { return d.readLinks(ctx) })
	return d
}

// State is [plan.Facts.Package].
func (d *Database) State(file string) plan.PackageState {
	switch {
	case d.installedLink(file) || d.Ships(file, file):
		return plan.PackageIntact
	case len(d.digests(file)) > 0:
		return plan.PackageChanged
	case d.read().complete:
		return plan.PackageNone
	}
	return plan.PackageUnknown
}

// Ships reports whether an installed package gives file the contents that are at other.
func (d *Database) Ships(file, other string) bool {
	return slices.ContainsFunc(d.digests(file), func(digest string) bool { return hasDigest(d.tree, other, digest) })
}

// CopiesIn gives [plan.Facts.SavedPackageFile] for an archive that has a directory
// for each update, with the host's paths below it.
func (d *Database) CopiesIn(archive string) func(file string) string {
	return func(file string) string {
		real, _ := d.host.Resolve(archive)
		updates, _ := d.tree.List(real) // What cannot be read is not restored from.
		for _, update := range slices.Backward(updates) {
			saved := path.Join(real, update, file)
			if n, _ := d.tree.Stat(saved); n.Type == plan.File && d.Ships(file, saved) {
				return saved
			}
		}
		return ""
	}
}

func (d *Database) digests(file string) (digests []string) {
	for _, s := range d.read().byName[path.Base(file)] {
		if dir, err := d.host.Resolve(path.Dir("/" + s.path)); err == nil && dir == path.Dir(file) {
			digests = append(digests, s.digest)
		}
	}
	return digests
}

func hasDigest(tree plan.Tree, file, digest string) bool {
	newHash := map[int]func() hash.Hash{md5.Size: md5.New, sha256.Size: sha256.New, sha512.Size: sha512.New}[len(digest)/2]
	content, err := tree.Open(file)
	if err != nil {
		return false
	}
	defer content.Close()
	if newHash == nil {
		return false
	}
	sum := newHash()
	_, err = io.Copy(sum, content)
	return err == nil && hex.EncodeToString(sum.Sum(nil)) == digest
}

// addLines reads lines of a digest, two spaces and a path.
func (x *index) addLines(text []byte) {
	for line := range strings.Lines(string(text)) {
		if digest, file, ok := strings.Cut(strings.TrimSuffix(line, "\n"), "  "); ok {
			x.add(file, digest)
		}
	}
}

// readDpkg reads the files themselves, so it works on an offline tree too.
func readDpkg(_ context.Context, h *host.Host, x *index) bool {
	const info = "/var/lib/dpkg/info"
	status, err := h.ReadFile("/var/lib/dpkg/status")
	if err != nil || len(status) == 0 {
		return false
	}
	inConffiles := false
	for line := range strings.Lines(string(status)) {
		if !strings.HasPrefix(line, " ") {
			inConffiles = strings.HasPrefix(line, "Conffiles:")
		} else if inConffiles {
			entry := strings.TrimSuffix(strings.TrimSuffix(strings.TrimSpace(line), " remove-on-upgrade"), " obsolete")
			if i := strings.LastIndexByte(entry, ' '); i > 0 {
				x.add(entry[:i], entry[i+1:])
			}
		}
	}
	names, err := h.Tree().List(info)
	complete := err == nil && len(names) > 0
	lists := []string{"/var/lib/ucf/hashfile"}
	for _, name := range names {
		if strings.HasSuffix(name, ".md5sums") {
			lists = append(lists, path.Join(info, name))
		}
	}
	for _, list := range lists {
		text, err := h.ReadFile(list)
		complete = complete && (err == nil || errors.Is(err, fs.ErrNotExist))
		x.addLines(text)
	}
	return complete
}

// readRPM needs a running host, since only rpm can read its database.
func readRPM(ctx context.Context, h *host.Host, x *index) bool {
	out, err := h.Output(ctx, "rpm", "--query", "--all", "--nodigest", "--nosignature", "--queryformat", `[%{FILEDIGESTS}  %{FILENAMES}\n]`)
	x.addLines(out)
	return err == nil && len(out) > 0
}
