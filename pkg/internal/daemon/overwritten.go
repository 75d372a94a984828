package daemon

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/atomicfile"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

const (
	// overwrittenDir, in the state directory, mirrors the host: each path that was
	// changed by hand is a directory there, with a file for each of its last versions.
	overwrittenDir = "overwritten"
	versionPrefix  = "@"
	keptVersions   = 5
)

// saveDrifted keeps a copy of each file and link that someone has changed.
func (l *loop) saveDrifted(changes []policy.Change) error {
	tree := l.engine.Host().Tree()
	for _, c := range changes {
		for _, p := range c.Paths {
			if err := l.saveVersion(tree, p); err != nil {
				return fmt.Errorf("cannot save %s before it is overwritten: %w", p, err)
			}
		}
	}
	return nil
}

func (l *loop) saveVersion(tree plan.Tree, p string) error {
	n, err := tree.Inspect(p)
	if err != nil || n.Type != plan.File && n.Type != plan.Symlink {
		return err
	}
	dir := l.engine.Store().Path(overwrittenDir, p)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	// A link is kept as its text, so that nothing here leads out.
	suffix := "-" + shortSum(n.Target) + ".link"
	if n.Type == plan.File {
		suffix = "-" + n.Content.Digest[:12]
	}
	var older []string
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), versionPrefix) && !e.IsDir() {
			older = append(older, e.Name())
		}
	}
	name := filepath.Join(dir, versionPrefix+l.now().UTC().Format("20060102T150405Z")+suffix)
	if i := slices.IndexFunc(older, func(s string) bool { return strings.HasSuffix(s, suffix) }); i >= 0 {
		return os.Rename(filepath.Join(dir, older[i]), name)
	}
	if err := copyNode(tree, p, n, name); err != nil {
		return err
	}
	for _, old := range older[:max(0, len(older)+1-keptVersions)] {
		if err := os.Remove(filepath.Join(dir, old)); err != nil {
			return err
		}
	}
	return nil
}

func copyNode(tree plan.Tree, p string, n plan.Node, to string) error {
	if n.Type == plan.Symlink {
		return atomicfile.Write(to, []byte(n.Target+"\n"), 0o600)
	}
	r, err := tree.Open(p)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	return atomicfile.Copy(to, r, 0o600)
}

func shortSum(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:6])
}
