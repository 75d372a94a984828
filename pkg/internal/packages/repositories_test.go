package packages

import (
	"fmt"
	"testing"

	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/test/rig"
)

func TestOnlySourcesLeavesOutWhatCouldRunACommand(t *testing.T) {
	work := plan.Work{Paths: []plan.PathOp{{Path: "/etc/vendor", After: plan.Node{Type: plan.Directory}}}, Records: []plan.RecordOp{{Path: "/etc/dnf/dnf.conf"}}}
	for _, file := range []string{"/etc/apt/apt.conf.d/hook", "/etc/apt/sources.list.d/a.list", "/etc/pki/tls/openssl.cnf", "/etc/vendor/key.gpg"} {
		work.Paths = append(work.Paths, plan.PathOp{Path: file, After: plan.Node{Type: plan.File}})
	}
	kept, leftOut := OnlySources(work)
	rig.Equal(t, "the kept paths and records", fmt.Sprint(len(kept.Paths), len(kept.Records)), "3 0")
	rig.Equal(t, "what was left out", fmt.Sprint(leftOut), "[/etc/apt/apt.conf.d/hook /etc/pki/tls/openssl.cnf /etc/dnf/dnf.conf]")
}
