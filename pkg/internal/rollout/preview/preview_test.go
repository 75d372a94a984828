package preview

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/pkg/internal/rollout"
	"github.com/mcagent/mcagent/pkg/policy"
	"github.com/mcagent/mcagent/test/rig"
)

func TestEqualPlansAreGroupedAndEachOtherHostIsNamed(t *testing.T) {
	reboot := &member.PlanSummary{
		Disruption: policy.DisruptionReboot, Drains: true, Reboots: true, Digest: "1",
		Changes: member.Lines{Count: 3, First: []string{"+ file /etc/\x1b[2J"}}, Actions: member.Lines{Count: 1, First: []string{"reboot"}},
	}
	hosts := []Host{
		{Name: "idle", Pool: "web", Answer: &member.PlanAnswer{Plan: &member.PlanSummary{Digest: "2"}}},
		{Name: "b", Pool: "web", Answer: &member.PlanAnswer{Plan: reboot}},
		{Name: "a", Pool: "web", Answer: &member.PlanAnswer{Plan: reboot}},
		{Name: "c", Pool: "db", Answer: &member.PlanAnswer{Plan: reboot}},
		{Name: "limited", Pool: "web", Answer: &member.PlanAnswer{Plan: reboot, Error: "over its limit"}},
		{Name: "busy", Pool: "web", Answer: &member.PlanAnswer{Busy: "it is busy"}, Silence: TimedOut},
		{Name: "gone", Pool: "web", Silence: "it is not connected"},
	}
	const want = `Pool web, 1 host: refused
  on limited
  over its limit

Pool web, 1 host: no answer
  on busy
  it is busy

Pool web, 1 host: no answer
  on gone
  it is not connected

Pool web, 2 hosts: 3 changes, disruption reboot
  on a, b
  + file /etc/\x1b[2J
  and 2 more
  > reboot

Pool db, 1 host: 3 changes, disruption reboot
  on c
  + file /etc/\x1b[2J
  and 2 more
  > reboot

Pool web, 1 host: no changes
  on idle

In no pool: 1 host
  on stray
  no pool selects it

Plan: 3 of 7 hosts to change, 3 to drain, 3 to reboot; 1 refused; 2 did not answer. Disruption: reboot
`
	for range 2 {
		r, text := Collect(hosts, []rollout.Unmanaged{{Name: "stray", Why: "no pool selects it"}}, nil), new(strings.Builder)
		rig.Must(t, r.WriteText(text, false))
		rig.Equal(t, "the text", text.String(), want)
		rig.Equal(t, "the error", fmt.Sprint(r.Err()), "1 host would refuse the config")
		slices.Reverse(hosts)
	}
}

func TestSilenceFromAllIsAnError(t *testing.T) {
	r := Collect([]Host{{Name: "a", Silence: TimedOut}}, nil, nil)
	rig.Equal(t, "the error", fmt.Sprint(r.Err()), "no host has answered")
}

func TestMarkdownFitsInACommentAndKeepsAHostsTextAsText(t *testing.T) {
	hosts := []Host{{Name: "silent", Pool: "p", Silence: "```\n@everyone"}}
	for i := range 100 {
		plan := &member.PlanSummary{Digest: fmt.Sprint(i), Changes: member.Lines{Count: 1, First: []string{strings.Repeat("x", 4000)}}}
		hosts = append(hosts, Host{Name: fmt.Sprint("h", i), Pool: "p", Answer: &member.PlanAnswer{Plan: plan}})
	}
	r, text := Collect(hosts, nil, nil), new(strings.Builder)
	rig.Must(t, r.WriteMarkdown(text))
	rig.Equal(t, "it fits", text.Len() < 65536, true)
	rig.Contains(t, text.String(), "100 of 101 hosts to change", "````diff\n```\\n@everyone\n````\n", "sections left out")
}
