package packages

import (
	"errors"
	"io"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan"
)

// leftSuffixes mark the version that a package manager leaves beside a file which it found changed.
var leftSuffixes = []string{".dpkg-dist", ".ucf-dist", ".rpmnew"}

// WithoutUpgraded leaves out of a rollback's ops each path that is not in owned,
// and at which a package has put its file meanwhile.
func (d *Database) WithoutUpgraded(ops []plan.PathOp, owned *plan.Ledger) []plan.PathOp {
	return slices.DeleteFunc(slices.Clone(ops), func(op plan.PathOp) bool {
		if _, ours := owned.Paths[op.Path]; ours {
			return false
		}
		have, err := d.tree.Inspect(op.Path)
		differs := func(n plan.Node) bool { return have.Content != n.Content || have.Target != n.Target }
		return err == nil && (have.Type == plan.File || have.Type == plan.Symlink) && differs(op.Before) && differs(op.After) &&
			d.State(op.Path) == plan.PackageIntact
	})
}

// FinishUpgrades follows a rollback's work. claimed is the failed update's ledger, and owned the host's.
func (d *Database) FinishUpgrades(work plan.Work, claimed, owned *plan.Ledger) (err error) {
	for file, claim := range claimed.Paths {
		_, ours := owned.Paths[file]
		if !ours && (work.PathOp(file) != nil || slices.ContainsFunc(work.Records, func(op plan.RecordOp) bool { return op.Path == file })) {
			err = errors.Join(err, d.finishUpgrade(file, claim))
		}
	}
	return err
}

// finishUpgrade is for a file whose claim a rollback has just given up. If a package
// left its new version beside the file only because the file was ours, that
// version takes the file's place. It can be repeated.
func (d *Database) finishUpgrade(file string, claim plan.Claim) error {
	if claim.Shipped == "" && claim.Original.Type != plan.Absent || claim.Parent || claim.Vendor {
		return nil // The package would have left an administrator's file alone too.
	}
	for _, suffix := range leftSuffixes {
		left, err := d.tree.Inspect(file + suffix)
		if err != nil || left.Type != plan.File || slices.Contains(claim.Declined, left.Content.Digest) || !d.Ships(file, file+suffix) {
			continue
		}
		have, err := d.tree.Inspect(file)
		if err != nil {
			return err
		}
		want := have
		switch {
		case have.Type == plan.Absent && claim.Original.Type == plan.Absent:
			want = left
		case have.Type != plan.File || have.Content.Digest != claim.Shipped && have.Content != left.Content:
			return nil
		}
		text, err := d.readFile(file + suffix)
		if err != nil {
			return err
		}
		blobs := config.MemBlobs{}
		want.Content = blobs.Add(text)
		// The version goes only once its contents are in place.
		if err := d.host.Write(plan.Work{Paths: []plan.PathOp{{Path: file, Before: have, After: want}}}, blobs); err != nil {
			return err
		}
		return d.host.Write(plan.Work{Paths: []plan.PathOp{{Path: file + suffix, Before: left}}}, nil)
	}
	return nil
}

func (d *Database) readFile(file string) ([]byte, error) {
	content, err := d.tree.Open(file)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}
