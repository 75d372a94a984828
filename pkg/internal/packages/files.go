// Package packages asks a host's package manager which files it has installed.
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

// Files gives [plan.Facts.Package] for a host. The databases are read at the first question.
func Files(ctx context.Context, h *host.Host, tree plan.Tree) func(string) plan.PackageState {
	read := sync.OnceValue(func() *index {
		x := &index{byName: map[string][]shipped{}}
		for _, backend := range backends {
			if x.complete = backend(ctx, h, x); x.complete {
				break
			}
		}
		return x
	})
	return func(file string) plan.PackageState {
		x, state := read(), plan.PackageUnknown
		if x.complete {
			state = plan.PackageNone
		}
		for _, s := range x.byName[path.Base(file)] {
			if dir, err := h.Resolve(path.Dir("/" + s.path)); err != nil || dir != path.Dir(file) {
				continue
			}
			if state = plan.PackageChanged; hasDigest(tree, file, s.digest) {
				return plan.PackageIntact
			}
		}
		return state
	}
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
