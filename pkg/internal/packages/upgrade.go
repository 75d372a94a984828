package packages

import (
	"io"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan"
)

// leftSuffixes mark the version that a package manager leaves beside a file which it found changed.
var leftSuffixes = []string{".dpkg-dist", ".ucf-dist", ".rpmnew"}

// FinishUpgrade is for a file whose claim a rollback has just given up. If a package
// left its new version beside the file only because the file was ours, that
// version takes the file's place. It can be repeated.
func (d *Database) FinishUpgrade(file string, claim plan.Claim) error {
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
