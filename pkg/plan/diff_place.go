package plan

import (
	"cmp"
	"fmt"
	"maps"
	"path"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/symlink"
)

// stateDir holds the journal and the originals, so no config may write there.
const stateDir = "/var/lib/mcagent"

// place gives the real path of each entry. A link that the config makes or
// replaces moves the entries that lead through it, which may be links too, so
// it goes on until nothing moves.
func (d *differ) place() ([]string, error) {
	places := make([]string, len(d.To.Entries))
	for range symlink.MaxLinks {
		var failure error
		links, dirs := map[string]Node{}, map[string]string{}
		for i := range d.To.Entries {
			e := &d.To.Entries[i]
			dir, known := dirs[parent(e.Path)]
			if !known {
				var err error
				if dir, err = d.follow(parent(e.Path)); err != nil {
					failure = cmp.Or(failure, fmt.Errorf("cannot write %s: %w", e.Path, err))
					continue
				}
				dirs[parent(e.Path)] = dir
			}
			if places[i] = e.Path; dir != parent(e.Path) {
				places[i] = child(dir, path.Base(e.Path))
			}
			if e.Type == config.Symlink {
				links[places[i]] = Node{Type: Symlink, Target: e.Target}
			} else if e.Type == config.Directory && d.after.at(places[i]).Type == Symlink {
				links[places[i]] = Node{Type: Directory}
			}
		}
		if maps.EqualFunc(links, d.links, sameBody) {
			return places, cmp.Or(failure, d.checkPlaces(places))
		}
		d.links = links
	}
	return nil, &UnreconcilableError{Field: "storage.links", Reason: "the links lead through each other in a loop"}
}

// follow resolves a path for a write, through the links that the config will have made.
func (d *differ) follow(file string) (string, error) {
	return resolve(file, func(file string) Node {
		if node, declared := d.links[file]; declared {
			return node
		}
		return d.after.at(file)
	}, d.checkLink)
}

// checkLink refuses a link that an ordinary user could have planted.
func (d *differ) checkLink(link string, node Node) error {
	if _, declared := d.links[link]; !declared && d.planted(link, node) {
		return fmt.Errorf("%s is a symbolic link in a directory that an ordinary user controls", link)
	}
	return nil
}

func (d *differ) planted(link string, node Node) bool {
	isRoot := func(uid int) bool { return uid == 0 || uid == d.owner.UID }
	dir := d.host.stat(parent(link))
	othersWrite := dir.Mode&0o002 != 0 || dir.Mode&0o020 != 0 && dir.GID != 0 && dir.GID != d.owner.GID
	return !isRoot(dir.UID) || othersWrite && !isRoot(node.UID)
}

// checkPlaces keeps the entries away from the root and from our own state.
func (d *differ) checkPlaces(places []string) error {
	state, way := d.wayToState()
	for i, file := range places {
		e := &d.To.Entries[i]
		if within(file, state) {
			return &UnreconcilableError{Field: e.Path, Reason: "it is in mcagent's state directory, " + stateDir}
		}
		if node, ok := way[file]; ok && !keepsWay(e, node) {
			return &UnreconcilableError{Field: e.Path, Reason: "it would cut the way to mcagent's state directory, " + stateDir}
		}
	}
	return nil
}

// wayToState gives the real state directory, and each node that leads to it.
func (d *differ) wayToState() (string, map[string]Node) {
	way := map[string]Node{"/": {Type: Directory}}
	state, err := resolve(stateDir, func(file string) Node {
		way[file] = d.host.stat(file)
		return way[file]
	}, nil)
	if err != nil {
		return stateDir, way
	}
	return state, way
}

func keepsWay(e *config.Entry, node Node) bool {
	if node.Type == Symlink {
		return e.Type == config.Symlink && e.Target == node.Target
	}
	return e.Type == config.Directory
}

// realParent follows the links in a path's parents.
func realParent(v *view, file string) string { return child(v.Real(parent(file)), path.Base(file)) }

// rootOfLinks gives the path that a hard link shares, past other declared hard links.
func rootOfLinks(c *config.Resolved, e *config.Entry) string {
	target := e.Path
	for n := 0; e != nil && e.Type == config.Hardlink && n < symlink.MaxLinks; n++ {
		target = path.Clean("/" + e.Target)
		e = findEntry(c, target)
	}
	return target
}
