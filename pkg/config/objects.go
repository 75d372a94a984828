package config

import (
	"slices"

	"github.com/mcagent/mcagent/pkg/config/internal/openshift"
	"github.com/mcagent/mcagent/pkg/internal/document"
)

// Mirrors says where else the images of one source are, as the mirror sets declare it.
type Mirrors = openshift.Mirrors

// addOpenShiftObject reads a KubeletConfig or a mirror set.
func (l *loader) addOpenShiftObject(doc *document.Node, kind string) {
	f := l.newFragment(doc, doc.Find("metadata"), true)
	config, pools := openshift.Read(&l.report, kind, f.Name, doc)
	f.Kind, f.Role, f.pools, f.os = kind, "", pools, doc.Derive(document.Map, "spec", "")
	l.addFragment(f, config)
}

// IsForAllPools reports whether f is a mirror set.
func (f *Fragment) IsForAllPools() bool { return f.Kind != "" && f.pools == nil }

// SelectsPool reports whether f is a KubeletConfig that picks the pool with this name and these labels.
func (f *Fragment) SelectsPool(name string, labels map[string]string) bool {
	return f.pools != nil && f.pools.Matches(name, labels)
}

// WithRole returns a copy of f that merges in the order of that role.
func (f *Fragment) WithRole(role string) *Fragment {
	c := *f
	c.Role = role
	return &c
}

// forRoles returns the KubeletConfig f with the role that it is for, or nil if that is
// none of roles. A role stands for the pool of its name. known has the input's roles.
func (in *Input) forRoles(report *document.Report, f *Fragment, roles, known []string) *Fragment {
	if len(roles) == 0 || f.pools.NeedsLabels() && len(in.Pools) == 0 && len(known) < 2 {
		return f
	}
	if f.pools.NeedsLabels() && !slices.ContainsFunc(in.Pools, func(p Document) bool { return f.SelectsPool(p.Name, in.poolLabels[p.Name]) }) {
		report.Errorf(f.doc, "cannot tell which role it is for; add the MachineConfigPool that its machineConfigPoolSelector picks")
	}
	var picked *Fragment
	for _, role := range roles {
		if f.SelectsPool(role, in.poolLabels[role]) && (picked == nil || picked.Role == "worker") {
			picked = f.WithRole(role)
		}
	}
	return picked
}
