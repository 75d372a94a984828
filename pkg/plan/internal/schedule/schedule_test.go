package schedule

import (
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

func describe(actions []model.Action) string {
	var texts []string
	for _, a := range actions {
		texts = append(texts, strings.TrimSpace(string(a.Type)+" "+a.Unit+strings.Join(a.Command, " ")))
	}
	return strings.Join(texts, ", ")
}

func TestActionsAreMergedAndOrdered(t *testing.T) {
	ordering := func(name string, _ bool) (after, before []string) {
		return map[string][]string{"app.service": {"db.service"}}[name], map[string][]string{"crio.service": {"kubelet.service"}}[name]
	}
	// A comma joins actions that are asked for apart, and "then" those that one rule asks for in order.
	for asked, want := range map[string]string{
		"start a.service, run x, daemon-reload, stop b.service, run x":    "stop b.service, daemon-reload, run x, start a.service",
		"restart a.service then run x":                                    "restart a.service, run x",
		"run x then run y, run y then run x":                              "run x, run y",
		"reload a.service then run x, start a.service, restart a.service": "restart a.service, run x",
		"restart app.service, restart db.service":                         "restart db.service, restart app.service",
		"stop db.service, stop app.service":                               "stop app.service, stop db.service",
		"restart kubelet.service, restart crio.service, drain":            "drain, restart crio.service, restart kubelet.service, uncordon",
		"start a.service, start a.socket":                                 "start a.socket, start a.service",
		"run sysctl, run modprobe":                                        "run modprobe, run sysctl",
		"restart mcagent.service, start a.service":                        "start a.service, restart mcagent.service",
		"restart a.service, reboot, run x":                                "drain, reboot, uncordon",
	} {
		var set Set
		for rule := range strings.SplitSeq(asked, ", ") {
			var last *Node
			for text := range strings.SplitSeq(rule, " then ") {
				kind, object, _ := strings.Cut(text, " ")
				a := model.Action{Type: policy.ActionType(kind), Unit: object}
				if a.Type == policy.Run {
					a.Unit, a.Command = "", []string{object}
				}
				node := set.Add(a)
				node.RunAfter(last)
				last = node
			}
		}
		set.DropRedundant()
		if got := describe(set.Ordered(ordering)); got != want {
			t.Errorf("%s: got %q, want %q", asked, got, want)
		}
	}
}
