package plan_test

import (
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
	"github.com/mcagent/mcagent/test/rig"
)

func TestAPackagesServicesFollowIt(t *testing.T) {
	const enabledWeb = "services web.service\nlink /etc/systemd/system/multi-user.target.wants/web.service /usr/lib/systemd/system/web.service"
	for _, c := range []struct {
		name, pkg, before, after string
		units                    plan.PackageUnits
		to                       config.Resolved
		removed                  bool
		want, undo               string
	}{
		{
			name: "a new one starts", pkg: "web", before: "running", after: "services web.service tool.service",
			units: plan.PackageUnits{Shipped: []string{"tool.service", "web.service"}, Started: []string{"web.service"}},
			want:  "daemon-reload, start web.service", undo: "stop web.service, daemon-reload",
		},
		{
			name: "unless it is disabled", pkg: "web", before: "running", after: "services web.service",
			units: plan.PackageUnits{Shipped: []string{"web.service"}, Started: []string{"web.service"}},
			to:    config.Resolved{Units: []config.Unit{{Name: "web.service", Enabled: new(false)}}},
			want:  "daemon-reload", undo: "daemon-reload",
		},
		{
			name: "a unit of another package starts with its program", pkg: "web", before: "running\n" + enabledWeb, after: "programs true\nlink /bin usr/bin\n" + enabledWeb,
			units: plan.PackageUnits{Programs: []string{"/usr/bin/true"}},
			want:  "daemon-reload, start web.service", undo: "stop web.service, daemon-reload",
		},
		{
			name: "and stops without it", pkg: "web", before: "running web.service\nprograms true\nlink /bin usr/bin\n" + enabledWeb, after: "link /bin usr/bin\n" + enabledWeb,
			units: plan.PackageUnits{Programs: []string{"/usr/bin/true"}, Using: []string{"web.service"}}, removed: true,
			want: "stop web.service, daemon-reload", undo: "daemon-reload, start web.service",
		},
		{
			name: "a library's users restart", pkg: "libssl", before: "running web.service idle.service\nservices web.service idle.service", after: "services web.service idle.service",
			units: plan.PackageUnits{Using: []string{"web.service"}},
			want:  "daemon-reload, restart web.service", undo: "daemon-reload, restart web.service",
		},
		{
			name: "the C library reboots", pkg: "libc6", before: "running web.service\nservices web.service", after: "services web.service",
			units: plan.PackageUnits{Using: []string{"web.service"}},
			want:  "drain, reboot, uncordon", undo: "drain, reboot, uncordon",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			before, after := newMemoryHost(), newMemoryHost()
			rig.Must(t, before.describe(c.before))
			rig.Must(t, after.describe(c.after))
			in := plan.Input{To: &c.to, Facts: before.facts(true)}
			in.Policy, _ = policy.Builtin("default")
			in.To.Packages = []config.Package{{Name: c.pkg, Version: "2"}}
			r := &plan.PackageResolution{Tree: after, Units: map[string]plan.PackageUnits{c.pkg: c.units}}
			in.Facts.Packages = plan.PackageFacts{Manager: "apt", Resolution: r}
			if old := (plan.Package{Name: c.pkg, Version: "1"}); c.units.Using != nil {
				in.Facts.Packages.Installed, r.Ops = []plan.InstalledPackage{{Package: old}}, []plan.PackageOp{{Package: old, Before: true}}
			}
			if c.removed {
				in.To.Packages = []config.Package{{Name: c.pkg, Absent: true}}
			} else {
				r.Ops = append(r.Ops, plan.PackageOp{Package: plan.Package{Name: c.pkg, Version: "2"}, After: true})
			}
			p, err := plan.New(in)
			rig.Must(t, err)
			name := func(a plan.Action) string { return strings.TrimSpace(string(a.Type) + " " + a.Unit) }
			rig.Equal(t, "the actions", strings.Join(each(p.Actions, name), ", "), c.want)
			rig.Equal(t, "the rollback", strings.Join(each(p.Rollback.Actions, name), ", "), c.undo)
		})
	}
}
