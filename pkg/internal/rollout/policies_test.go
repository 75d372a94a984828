package rollout

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/policy"
)

func TestPackPoliciesPicksByRoleAndSortsByName(t *testing.T) {
	doc := func(name, role, spec string) config.Document {
		const format = "{\"apiVersion\": \"mcagent.io/v1\", \"kind\": \"Policy\",\n\"metadata\": {\"name\": %q, \"labels\": {%q: %q}}, \"spec\": %s}"
		return config.Document{File: name + ".yaml", Data: fmt.Appendf(nil, format, name, RoleLabel, role, spec)}
	}
	web := func(labels map[string]string) bool { return labels[RoleLabel] == "web" }
	otherPools := doc("c", "db", `{"rules": 1}`)

	list, err := PackPolicies([]config.Document{doc("b", "web", "{}"), otherPools, doc("a", "", "{}")}, web)
	if err != nil {
		t.Fatal(err)
	}
	if p, err := policy.Parse("list", list); err != nil || p.Name != "b over a" {
		t.Errorf("got %+v, %v; want b over a", p, err)
	}
	if list, err := PackPolicies([]config.Document{otherPools}, web); list != nil || err != nil {
		t.Errorf("got %s, %v for a pool with no policy", list, err)
	}
	if _, err := PackPolicies([]config.Document{doc("d", "web", `{"rules": 1}`)}, web); err == nil || !strings.Contains(err.Error(), "d.yaml") {
		t.Errorf("a broken policy gave %v", err)
	}
}
