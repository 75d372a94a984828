package packages

import (
	"context"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/mcagent/mcagent/pkg/plan"
)

// installedLink reports whether a path is a symbolic link that a package has put there.
func (d *Database) installedLink(file string) bool {
	node, err := d.tree.Stat(file)
	if err != nil || node.Type != plan.Symlink {
		return false
	}
	return slices.ContainsFunc(d.links()[path.Base(file)], func(l shippedLink) bool {
		if !d.isAt(l, file) {
			return false
		}
		if l.target != "" {
			return l.target == node.Target
		}
		// dpkg records no target. But it replaces each link when it unpacks a package, and
		// gives it the archive's date, so a link that is older than that is the package's.
		// It spares only a configuration file, which has a digest.
		return len(d.digests(file)) == 0 && d.modified(file).Before(l.unpacked)
	})
}

// Lists is [plan.Facts.PackageLists].
func (d *Database) Lists(file string) bool {
	return slices.ContainsFunc(d.links()[path.Base(file)], func(l shippedLink) bool { return d.isAt(l, file) })
}

func (d *Database) isAt(l shippedLink, file string) bool {
	dir, err := d.host.Resolve(path.Dir(l.path))
	return err == nil && dir == path.Dir(file)
}

// shippedLink is a path that is a package's link, by rpm, or that may be one, by dpkg.
type shippedLink struct {
	path, target string
	unpacked     time.Time
}

// readLinks lists them by the last element of the path.
func (d *Database) readLinks(ctx context.Context) map[string][]shippedLink {
	const info = "/var/lib/dpkg/info"
	links := map[string][]shippedLink{}
	add := func(l shippedLink) { links[path.Base(l.path)] = append(links[path.Base(l.path)], l) }
	// What cannot be read has no links.
	names, _ := d.tree.List(info)
	for _, name := range names {
		if list := path.Join(info, name); strings.HasSuffix(name, ".list") {
			text, _ := d.host.ReadFile(list)
			unpacked := d.modified(list)
			for file := range strings.Lines(string(text)) {
				add(shippedLink{path: strings.TrimSuffix(file, "\n"), unpacked: unpacked})
			}
		}
	}
	if len(links) > 0 {
		return links
	}
	out, _ := d.host.Output(ctx, "rpm", "--query", "--all", "--nodigest", "--nosignature", "--queryformat", `[%{FILELINKTOS}\t%{FILENAMES}\n]`)
	for line := range strings.Lines(string(out)) {
		if target, file, ok := strings.Cut(strings.TrimSuffix(line, "\n"), "\t"); ok && target != "" {
			add(shippedLink{path: file, target: target})
		}
	}
	return links
}

// modified gives the time of a file's, or a link's own, last change. It is now if that is not known.
func (d *Database) modified(file string) time.Time {
	if dir, err := d.host.Path(path.Dir(file)); err == nil {
		if info, err := os.Lstat(path.Join(dir, path.Base(file))); err == nil {
			return info.ModTime()
		}
	}
	return time.Now()
}
