package answers

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
	"github.com/mcagent/mcagent/test/rig"
)

func TestEachRequestIsAnsweredForAsLongAsItStands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var host, published atomic.Value
		published.Store("")
		b := New(func(ctx context.Context, r member.PlanRequest) member.PlanAnswer {
			switch {
			case r.Config == "slow":
				<-ctx.Done()
			case r.Config == "remote" && host.Load() == "offline":
				return member.PlanAnswer{Error: "no network"}
			}
			return member.PlanAnswer{From: host.Load().(string)}
		}, func(all []member.PlanAnswer) {
			var texts []string
			for _, a := range all {
				texts = append(texts, a.ID+" "+a.From+a.Error+a.Busy)
			}
			published.Store(strings.Join(texts, ", "))
		})
		defer b.Close()
		shows := func(when, want string) {
			t.Helper()
			synctest.Wait()
			rig.Equal(t, "the answers "+when, published.Load().(string), want)
		}
		requests := []member.PlanRequest{{ID: "1", Config: "local"}, {ID: "2", Config: "remote"}, {ID: "3", Config: "slow"}}
		b.SetRequests(requests)
		shows("before the host is known", "")
		host.Store("offline")
		b.SetHost("first")
		shows("at first", "1 offline, 2 no network")
		host.Store("online")
		time.Sleep(time.Minute)
		shows("once the error has passed", "1 offline, 2 online, 3 "+stillPlanning)
		b.SetRequests(requests[:1])
		shows("of the one request that stands", "1 offline")
		b.SetHost("second")
		shows("after the host has changed", "1 online")
	})
}

func TestASummaryIsBoundedAndHasNoArgumentsOfACommand(t *testing.T) {
	p := &plan.Plan{Disruption: policy.DisruptionReboot, Actions: []plan.Action{
		{Type: policy.Run, Command: []string{"sysctl", "-w", "a.line=of-a-file"}},
		{Type: policy.Reboot, Reasons: []string{"/etc/0: no rule", "/etc/1: no rule"}},
	}}
	for i := range 5000 {
		p.Changes = append(p.Changes, policy.Change{Kind: policy.KindFile, Name: fmt.Sprint("/etc/", i), Op: policy.Add})
	}
	s := Summarize(p, []string{strings.Repeat("long", 1000)})
	rig.Equal(t, "the actions", strings.Join(s.Actions.First, "; "), "run sysctl; reboot <- /etc/0: no rule")
	rig.Equal(t, "the changes, drains and reboots", fmt.Sprint(s.Changes.Count, s.Drains, s.Reboots), "5000 false true")
	data, err := json.Marshal(s)
	rig.Must(t, err)
	rig.Equal(t, "it is under 8 KiB", len(data) < 8<<10, true)

	whole := Summarize(p, nil).Digest
	p.Changes[4999].Name = "/etc/other"
	rig.Equal(t, "a change that was left out makes no difference", Summarize(p, nil).Digest == whole, false)
}
