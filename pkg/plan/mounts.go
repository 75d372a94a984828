package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/diff"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/plan/internal/mounts"
)

// leaveOutMounts takes the paths below p.Mounts out of the work and the ledger, since
// what is there shows only once the mounts have changed. Until then the plan is that
// of a config without them, which takes our files off the file systems that go out of sight.
func (p *Plan) leaveOutMounts(in Input, whole *diff.Delta) error {
	if len(p.Mounts) == 0 {
		return nil
	}
	in.To = mounts.Split(in.To, whole.After, p.Mounts)
	rest, err := diff.Compute(in)
	if err != nil {
		return err
	}
	rest.Ledger.Sysctls, rest.Ledger.Secrets, rest.Ledger.Generated = p.Ledger.Sysctls, p.Ledger.Secrets, p.Ledger.Generated
	p.Work, p.Ledger, p.Discarded, p.whole = rest.Work, rest.Ledger, rest.Discarded, &whole.Work
	p.Blobs = config.ChainBlobs(p.Blobs, rest.After.Blobs)
	// A reboot may be days away, and until then the services need the files that stay declared.
	inUse := func(file string) bool {
		return slices.ContainsFunc(p.Mounts, func(m Mount) bool {
			return m.ByBoot && slices.ContainsFunc(m.Paths, func(declared string) bool { return hostview.Within(declared, file) })
		})
	}
	p.Work.Paths = slices.DeleteFunc(p.Work.Paths, func(op PathOp) bool {
		return inUse(op.Path) && (op.After.Type == Absent || len(BelowMounts(p.Mounts, op.Path)) > 0)
	})
	p.Work.Records = slices.DeleteFunc(p.Work.Records, func(op RecordOp) bool { return inUse(op.Path) })
	return nil
}

// checkPackagesUnderMounts refuses a new mount that may hide what a new package writes, such
// as a database, since packages are installed first. A rollback finds its data on the mount.
func checkPackagesUnderMounts(in Input, all []Mount) error {
	resolution := in.Facts.Packages.Resolution
	if resolution == nil || in.RollbackTo != nil {
		return nil
	}
	i := slices.IndexFunc(resolution.Ops, func(op model.PackageOp) bool { return op.After })
	for _, m := range all {
		usedByPackages := slices.ContainsFunc([]string{"/etc", "/opt", "/usr", "/var"}, func(dir string) bool { return hostview.Within(m.Point, dir) })
		if i >= 0 && m.After && (usedByPackages || strings.Contains(resolution.Scripts, m.Point)) {
			return fmt.Errorf("cannot install %s and mount %s in one update, since the mount would hide what the package puts there; "+
				"apply the mount first, and then add the package", resolution.Ops[i].Name, m.Point)
		}
	}
	return nil
}

// BelowMounts gives those of some mounts that a real path lies at or below.
func BelowMounts(all []Mount, file string) []Mount {
	return slices.DeleteFunc(slices.Clone(all), func(m Mount) bool { return !hostview.Within(file, m.Point) })
}

// WholeWork is Work as if no mount changed, so that a validator sees all the new files.
func (p *Plan) WholeWork() Work {
	if p.whole == nil {
		return p.Work
	}
	return *p.whole
}
