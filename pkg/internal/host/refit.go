package host

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/symlink"
	"github.com/mcagent/mcagent/pkg/plan"
)

// Parents describes the directories that the works' paths are in, so that a rollback
// can make one again that someone deletes meanwhile.
func (h *Host) Parents(works ...plan.Work) map[string]plan.Node {
	parents, tree := map[string]plan.Node{}, h.Tree()
	note := func(p string) {
		for dir := path.Dir(p); dir != "/" && parents[dir].Type == plan.Absent; dir = path.Dir(dir) {
			// A directory that cannot be read fails the write itself.
			if n, err := tree.Inspect(dir); err == nil && n.Type == plan.Directory {
				parents[dir] = n
			}
		}
	}
	for _, work := range works {
		for _, op := range work.Paths {
			if op.Before.Type != plan.Absent {
				note(op.Path)
			}
		}
		for _, op := range work.Records {
			note(op.Path)
		}
	}
	return parents
}

// Refit adapts a rollback to what others have done to its directories since the update.
type Refit struct {
	Host *Host
	// Whole is all of the rollback's work, and Parents is what [Host.Parents] gave before the update.
	Whole   plan.Work
	Parents map[string]plan.Node
	// Owned has the paths of the config that the rollback returns to.
	Owned map[string]plan.Claim
}

// Work adapts some of the rollback's work. It follows a directory that was moved and has a
// link in its place, makes a deleted one again for a path of the old config, and keeps of a
// directory's mode and owner what the update did not change. It takes out, and lists, the
// ops that would bring back the host's own files in a directory that is gone.
func (r Refit) Work(part plan.Work) (fitted plan.Work, lost []plan.PathOp) {
	f := refitter{Refit: r, tree: r.Host.Tree(), ops: map[string]plan.PathOp{}}
	for _, op := range part.Paths {
		_, owned := r.Owned[op.Path]
		op = f.fitPath(op)
		switch gone := f.goneDirs(op.Path, op.KeepsDirectory()); {
		case op.After.Type == plan.Absent || len(gone) == 0:
		case owned:
			f.makeAgain(gone)
		default:
			lost = append(lost, op)
			continue
		}
		f.ops[op.Path] = op
	}
	for _, op := range part.Records {
		op.Path = f.follow(op.Path, false)
		if op.Format != plan.Lines && len(op.Apply(nil)) > 0 {
			f.makeAgain(f.goneDirs(op.Path, false))
		}
		fitted.Records = append(fitted.Records, op)
	}
	for _, op := range f.ops {
		fitted.Paths = append(fitted.Paths, op)
	}
	slices.SortFunc(fitted.Paths, func(a, b plan.PathOp) int { return strings.Compare(a.Path, b.Path) })
	return fitted, lost
}

// refitter takes a path that cannot be read as missing. Writing to it reports the error.
type refitter struct {
	Refit
	tree plan.Tree
	ops  map[string]plan.PathOp
}

func (f refitter) fitPath(op plan.PathOp) plan.PathOp {
	if moved := f.follow(op.Path, op.KeepsDirectory()); moved != op.Path {
		// The link may lead to another directory, whose files are not ours to remove.
		have, _ := f.tree.Inspect(moved)
		if op.After.Type != plan.Absent || have.Type == op.Before.Type && have.Content == op.Before.Content && have.Target == op.Before.Target {
			op.Path = moved
		}
	}
	if op.After.Type == plan.Hardlink {
		op.After.Target = f.follow(op.After.Target, false)
	}
	if have, _ := f.tree.Stat(op.Path); op.KeepsDirectory() && have.Type == plan.Directory {
		op.After = op.Sets().Copy(have, op.After)
	}
	return op
}

var errUntrustedLink = errors.New("an ordinary user may have made the link")

// follow gives where p is now, or p itself. It follows a link only in the place of
// a parent, or with self of p, and only one that no ordinary user can have put there.
func (f refitter) follow(p string, self bool) string {
	dir, name := path.Split(p)
	if self {
		dir, name = p, ""
	}
	moved, err := symlink.Resolve(dir, func(link string) (string, error) {
		have, err := f.tree.Stat(link)
		op := f.Whole.PathOp(link)
		rollbacksOwn := op != nil && (op.Before.Type != plan.Directory || op.After.Type == plan.Symlink)
		if err != nil || have.Type != plan.Symlink || rollbacksOwn {
			return "", err
		}
		in, err := f.tree.Stat(path.Dir(link))
		if trusted := []int{0, os.Geteuid()}; err != nil || !slices.Contains(trusted, have.UID) || !slices.Contains(trusted, in.UID) || in.Mode&0o022 != 0 {
			return "", errUntrustedLink
		}
		return have.Target, nil
	})
	if err != nil {
		return p
	}
	return path.Join(moved, name)
}

// goneDirs lists the parents of p, and with self p too, that others have deleted or moved away.
func (f refitter) goneDirs(p string, self bool) (gone []string) {
	if !self {
		p = path.Dir(p)
	}
	for ; p != "/"; p = path.Dir(p) {
		have, err := f.tree.Stat(p)
		op := f.Whole.PathOp(p)
		switch {
		case err == nil && have.Type == plan.Directory:
			return gone
		case op != nil && op.After.Type == plan.Directory && !op.KeepsDirectory():
			// The update itself removed it, and the rollback makes it.
		case err != nil || have.Type != plan.Absent:
			return nil // Something is in the way, which the write reports.
		default:
			gone = append(gone, p)
		}
	}
	return gone
}

func (f refitter) makeAgain(dirs []string) {
	for _, dir := range dirs {
		node := f.Parents[dir]
		if op := f.Whole.PathOp(dir); op != nil && op.After.Type == plan.Directory {
			node = op.After
		}
		if _, made := f.ops[dir]; !made && node.Type == plan.Directory {
			f.ops[dir] = plan.PathOp{Path: dir, After: node}
		}
	}
}
