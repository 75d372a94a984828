package plan

import (
	"testing"

	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/test/rig"
)

func TestANewMountHidesNoDataOfANewPackage(t *testing.T) {
	var in Input
	in.Facts.Packages.Resolution = &model.PackageResolution{
		Ops: []model.PackageOp{{Package: model.Package{Name: "db"}, After: true}}, Scripts: "mkdir /srv/db/tables",
	}
	for point, refused := range map[string]bool{"/var/lib/db": true, "/srv/db": true, "/srv/photos": false} {
		err := checkPackagesUnderMounts(in, []Mount{{Point: point, After: true}})
		rig.Equal(t, "a refusal of a mount at "+point, err != nil, refused)
	}
	rig.Must(t, checkPackagesUnderMounts(in, []Mount{{Point: "/var/lib/db", Before: true}}))
}
