package daemon

import (
	"fmt"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/pkg/policy"
	"github.com/mcagent/mcagent/test/rig"
)

func TestAPlanOverThePoolsLimitWaitsAndDoesNotFail(t *testing.T) {
	b := newTestbed(t, drainHooks)
	b.setPolicy("{paths: [/etc/a], actions: [drain]}")
	b.want.Name, b.want.Instructions.Limit = "A", &member.ApprovalLimit{From: policy.DisruptionDrain}
	b.declare("/etc/motd", "harmless")
	b.pass(t.Context())
	rig.Equal(t, "a harmless file", b.file("/etc/motd"), "harmless")

	b.want.Name, b.want.Instructions.Limit = "B", &member.ApprovalLimit{From: policy.DisruptionDrain, Approved: "C"}
	b.declare("/etc/a", "new")
	b.pass(t.Context())
	rig.Equal(t, "the file, the requests and the state", b.file("/etc/a")+b.requests()+string(b.report().State), "Working")
	rig.Equal(t, "the attempts and the failure", fmt.Sprint(b.Attempts, b.status.Failure), "0 <nil>")
	rig.Contains(t, b.Waiting, "has not approved")
	rig.Equal(t, "the feedback", b.reporter.newest.Feedback.Unapproved, member.Unapproved{Config: "B", Disruption: policy.DisruptionDrain})

	b.want.Instructions.Limit = &member.ApprovalLimit{From: policy.DisruptionDrain, Approved: "B"}
	b.pass(t.Context())
	rig.Equal(t, "the file and the reason", b.file("/etc/a")+b.Waiting, "new")
	rig.Equal(t, "the feedback", b.reporter.newest.Feedback.Unapproved, member.Unapproved{})
}

func TestAnUpdateThatWaitsForItsWindowIsDroppedWhenItsApprovalIsVoid(t *testing.T) {
	b := newTestbed(t, nightly)
	b.want.Name, b.want.Instructions.Limit = "B", &member.ApprovalLimit{From: policy.DisruptionDrain, Approved: "B"}
	b.declare("/etc/unknown", "new")
	b.passAndSleep()
	b.want.Instructions.Limit = &member.ApprovalLimit{From: policy.DisruptionDrain}
	b.pass(t.Context())
	rig.Equal(t, "the file and the requests", b.file("/etc/unknown")+b.requests(), "")
	rig.Equal(t, "no update is open", b.status.Update == nil, true)
	rig.Contains(t, b.Waiting, "has not approved")
}
