package actions

import (
	"slices"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/plan/internal/uses"
	"github.com/mcagent/mcagent/pkg/policy"
)

// references indexes a host's services and sockets by the files that they use.
type references struct {
	*uses.Index
	conditions map[string][]condition
}

// uses gives the index that answers for single units. It need not know them all.
func (h *hostState) uses() *uses.Index {
	if h.index == nil {
		h.index = uses.NewIndex(h.View, h.config)
	}
	return h.index
}

// references builds a host's index on first use, since that reads every unit.
func (v *unitView) references(h *hostState) *references {
	if h.references != nil {
		return h.references
	}
	refs := &references{Index: h.uses(), conditions: map[string][]condition{}}
	var names []string
	for _, name := range h.installed() {
		if kind := unit.Type(name); kind == "service" || kind == "socket" {
			names = append(append(names, h.canonicalName(name)), v.instances(name)...)
		}
	}
	for _, name := range model.SortedSet(names) {
		refs.addConditions(name, h.load(name))
		refs.Add(h.load(name))
	}
	h.references = refs
	return refs
}

// unitsReaching gives the units whose own settings lead to a file, before or after the update.
func (p *Planner) unitsReaching(c policy.Change) []model.Evidence {
	v := p.units
	var found []uses.Finding
	for _, h := range []*hostState{v.old, v.next} {
		found = append(found, v.references(h).Reaching(model.AppendNew(slices.Concat([]string{c.Name}, h.linksTo(c.Name)), c.Paths...)...)...)
	}
	var evidence []model.Evidence
	for _, name := range v.watchers(c) {
		evidence = append(evidence, model.Evidence{Unit: name, Source: fromUnit, How: "which " + name + " watches", EachUse: true})
	}
	if len(found) == 0 {
		return evidence
	}
	rule := p.match(c, "").rule
	found = slices.DeleteFunc(uses.Closest(found), func(f uses.Finding) bool { return !v.believes(f, &rule) })
	// A job that only sets a file's mode does not say who reads it, and so cannot spare it the uncovered action.
	if rule.Steps == nil && !slices.ContainsFunc(found, func(f uses.Finding) bool { return f.Link != uses.Touched || !v.doesOneJob(f.Unit) }) {
		return evidence
	}
	for _, f := range found {
		evidence = append(evidence, model.Evidence{Unit: f.Unit, Source: fromUnit, How: f.How, EachUse: f.Served && !v.doesOneJob(f.Unit)})
	}
	return evidence
}

// believes reports whether a finding is firm enough to act on. A wrong one costs
// a needless restart, or passes off a file as covered whose reader is not known.
func (v *unitView) believes(f uses.Finding, rule *policy.Rule) bool {
	job := v.doesOneJob(f.Unit)
	switch {
	case f.Link == uses.Named:
		return true
	case len(rule.IfInstalled) > 0 && f.Link == uses.Mounted:
		return true
	case len(rule.IfInstalled) > 0 && v.imagined:
		// The server of the rule is only assumed, so the config's own units count as if there were no rule.
		return v.believes(f, &policy.Rule{})
	case rule.Steps != nil && !rule.Fallback:
		// The rule knows how the file is read, but not that a container may run the reader.
		return f.Link == uses.Mounted && slices.ContainsFunc(rule.Steps, func(s policy.Step) bool { return len(s.Units) > 0 })
	case unit.IsTemplate(f.Unit) || f.Link == uses.AtHome && job || v.skippedAtBoot(v.next, f.Unit) != "":
		return false
	case v.StartsAtBoot(f.Unit) || v.wasRunning(f.Unit) && !job && !v.isJob(f.Unit):
		return true
	}
	// A backup takes a directory as its argument, and is not what that is for. And a
	// job that has run, and that no boot repeats, is not run again on a guess.
	ranOnce := job && v.wasRunning(f.Unit) && v.next.load(f.Unit).Bool("Service", "RemainAfterExit", false)
	return f.Link <= uses.Mentioned && !ranOnce && hostview.Within(v.next.load(f.Unit).Path, "/etc")
}

// doesOneJob reports whether a service, as it will be, runs its commands to their end.
func (v *unitView) doesOneJob(name string) bool {
	return v.next.load(name).Value("Service", "Type") == "oneshot"
}

// renewConsumers restarts the services that a job prepares for, when the plan runs
// that job again. A boot would start them on what it has made anew.
func (p *Planner) renewConsumers() {
	v := p.units
	for _, n := range p.actions.OnUnits() {
		job := v.next.load(n.Unit)
		if n.Type != policy.Start && n.Type != policy.Restart || !v.doesOneJob(n.Unit) || !hostview.Within(job.Path, "/etc") ||
			v.skippedNow(v.next, n.Unit) != "" || n.IfActive && !v.likelyRunning(n.Unit) {
			continue
		}
		cause := &ruleContext{Planner: p, subject: n.Unit + " runs"}
		for _, f := range v.consumers(job) {
			passedOn := n.Type == policy.Restart && slices.Contains(v.dependents(n.Unit), f.Unit)
			if passedOn || p.actions.Active(policy.Stop, f.Unit) != nil {
				continue
			}
			if !p.actions.Starts(f.Unit) {
				p.coverUnit(f.Unit, cause, f.How)
			}
			if restart := p.actions.Active(policy.Restart, f.Unit); restart != nil {
				restart.RunAfter(n)
			}
		}
	}
}

// consumers lists the running services that read what a job writes, or that both want it and wait for it.
func (v *unitView) consumers(job *unit.Unit) []uses.Finding {
	h := v.next
	waits := func(name string) bool {
		return slices.Contains(h.related(name, "After"), job.Name) || slices.Contains(h.related(job.Name, "Before"), name)
	}
	var found []uses.Finding
	for _, output := range h.uses().Outputs(job) {
		for _, f := range v.references(h).Reaching(output) {
			if !f.Served && (f.Link == uses.Named || f.Link <= uses.Mentioned && waits(f.Unit)) {
				f.How = "and makes a file or a secret " + f.How
				found = append(found, f)
			}
		}
	}
	for _, name := range slices.Concat(h.wantedBy(job.Name), h.pulled()[job.Name]) {
		if waits(name) {
			found = append(found, uses.Finding{Unit: name, Link: uses.Mentioned, How: "and prepares for " + name})
		}
	}
	return slices.DeleteFunc(uses.Closest(found), func(f uses.Finding) bool {
		return unit.Type(f.Unit) != "service" || !v.likelyRunning(f.Unit) || v.doesOneJob(f.Unit) || v.isJob(f.Unit)
	})
}

// realUnlessVolatile follows the links in a path, but does not look into the trees that the kernel and running services keep.
func realUnlessVolatile(v *hostview.View, file string) string {
	if uses.IsVolatile(file) {
		return file
	}
	return v.TryReal(file)
}
