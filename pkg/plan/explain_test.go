package plan_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
	"github.com/mcagent/mcagent/test/rig"
)

// Each case explains a name, plans a real edit of it, and compares the two.
func TestExplainAgreesWithThePlan(t *testing.T) {
	const site = `{apiVersion: mcagent.io/v1, kind: Policy, metadata: {name: site}, spec: {rules: [
		{name: by-file, paths: [/etc/systemd/system/by-file.service], actions: [run: [unit]]},
		{name: real, paths: [/srv/real], actions: [run: [real]]},
		{name: linked, paths: [/etc/app.conf], actions: [run: [linked]]},
		{name: dirs, kinds: [directory], actions: [run: [dirs]]},
		{name: groups, kinds: [group], actions: [run: [groups]]},
		{name: users, kinds: [user], actions: [run: [users]]},
		{name: keys, kinds: [sshKeys], actions: [run: [keys]]}]}}`
	parsed, err := policy.Parse("site.yaml", []byte(site))
	rig.Must(t, err)
	pol, err := policy.Compose("", nil, []*policy.Policy{parsed})
	rig.Must(t, err)

	// The edit changes each 1 in a config to 4.
	for _, tc := range []struct{ name, config, want string }{
		{"user:ops", `passwd: {users: [{name: ops, shell: /bin/sh1}]}`, "run users (rule users of site)"},
		{"user:ops", `passwd: {users: [{name: ops, shell: /bin/sh1, ssh_authorized_keys: [ssh-rsa AAA1]}]}`,
			"run users (rule users of site); for its SSH keys: run keys (rule keys of site)"},
		{"group:ops", `passwd: {groups: [{name: ops, gid: 2001}]}`, "run groups (rule groups of site)"},
		{"os", `kernel_arguments: {should_exist: [a=1]}`, "reboot (only a boot brings it about)"},
		{"by-file.service", `systemd: {units: [{name: by-file.service, contents: "[Service]\nNice=1"}]}`, "run unit (rule by-file of site)"},
		{"/etc/systemd/system/by-file.service", `systemd: {units: [{name: by-file.service, contents: "[Service]\nNice=1"}]}`, "run unit (rule by-file of site)"},
		{"/etc/systemd/system/a.service", `storage: {directories: [{path: /etc/systemd/system/a.service, mode: 0751}]}`, "run dirs (rule dirs of site)"},
		{"/srv/alias/a", `storage: {links: [{path: /srv/alias, target: real}]} + storage: {files: [{path: /srv/alias/a, contents: {inline: "1"}}]}`, "run real (rule real of site)"},
		{"/srv/a", `storage: {links: [{path: /etc/app.conf, target: /srv/a}], files: [{path: /srv/a, contents: {inline: "1"}}]}`,
			"as /etc/app.conf links to it: run linked (rule linked of site)"},
		{"/srv/a", `storage: {files: [{path: /srv/a, contents: {inline: "1"}}]}`, "reboot (no rule covers it)"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			from := resolveButane(t, tc.config)
			facts, err := plan.Imagine(from)
			rig.Must(t, err)
			in := plan.Input{From: from, To: from, Policy: pol, Facts: facts}
			e, err := plan.Explain(in, tc.name)
			rig.Must(t, err)
			if e.String() != tc.want {
				t.Errorf("explain says %q, want %q", e, tc.want)
			}

			in.To = resolveButane(t, strings.ReplaceAll(tc.config, "1", "4"))
			p, err := plan.New(in)
			rig.Must(t, err)
			var planned []string
			for _, a := range p.Actions {
				if a.Type != policy.Drain && a.Type != policy.Uncordon {
					planned = append(planned, causesIn(strings.Join(a.Reasons, " "))...)
				}
			}
			slices.Sort(planned)
			if explained := causesIn(e.String()); !slices.Equal(explained, planned) {
				t.Errorf("explain names %q, but the plan %q", explained, planned)
			}
		})
	}
}

// causesIn lists the rules, and the reasons that stand for none, that a text names.
func causesIn(text string) []string {
	causes := regexp.MustCompile(`rule \S+ of \w+|no rule covers it|only a boot`).FindAllString(text, -1)
	slices.Sort(causes)
	return causes
}

// resolveButane resolves a config. The entries of one that follows " + " are added
// to it, since no valid config declares both a link and a path below it.
func resolveButane(t *testing.T, text string) *config.Resolved {
	t.Helper()
	text, below, found := strings.Cut(text, " + ")
	c, err := new(scenario).resolve(t, []byte(text))
	rig.Must(t, err)
	if found {
		more := resolveButane(t, below)
		c.Entries, c.Blobs = append(c.Entries, more.Entries...), more.Blobs
	}
	return c
}
