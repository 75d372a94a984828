package actions

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// The sources of [Evidence], strongest first. A rule is stronger than all of them.
const (
	fromUnit    = "unit"
	fromDaemon  = "daemon"
	fromPackage = "package"
)

// maxReaders is how many services may hold a file before it counts as one that
// the whole host reads, for which they are not all restarted.
const maxReaders = 6

// Evidence is one reason to believe that a unit reads a file.
type Evidence struct {
	Unit string `json:"unit"`
	// Source is "unit" if the unit's own settings lead to the file, "daemon" if the
	// daemon saw it open the file, and "package" if they belong to one package.
	Source string `json:"source"`
	// How follows the file's name in a reason, as in "which app.service names".
	How string `json:"how"`
	// EachUse is set if the unit reads the file anew at each use, and so needs no action.
	EachUse bool `json:"eachUse,omitempty"`
}

// evidenceFor asks the sources in their order of strength. How far it goes depends on the file's rule:
//
//   - A rule of the user's own decides alone, unless its policy has followUnits.
//   - A built-in rule knows the file's usual reader. Other units that reach or hold the file are added.
//   - With no rule, or a fallback, each source is asked.
func (p *Planner) evidenceFor(r *ruleContext) []Evidence {
	c, rule := r.change, &r.rule
	if !rule.FollowUnits && !rule.Fallback {
		return nil
	}
	found := p.unitsReaching(c)
	switch {
	case rule.Steps == nil || rule.Fallback:
		found = addEvidence(found, p.seenReaders(c, rule.Fallback))
		// Packages also own web roots and other data, which their services read at each use.
		if !rule.Fallback || hostview.Within(c.Name, "/etc") || hostview.Within(c.Name, "/opt") {
			found = addEvidence(found, p.packageServices(c, found))
		}
	case !r.isUsersOwn():
		found = slices.DeleteFunc(found, func(e Evidence) bool { return r.renews(e.Unit) })
		found = addEvidence(found, r.otherReaders())
	}
	return found
}

// addEvidence adds weaker evidence for the units that have none yet.
func addEvidence(found, weaker []Evidence) []Evidence {
	for _, e := range weaker {
		if !slices.ContainsFunc(found, func(other Evidence) bool { return other.Unit == e.Unit }) {
			found = append(found, e)
		}
	}
	return found
}

// unitsReaching gives the units whose own settings lead to a file.
func (p *Planner) unitsReaching(c policy.Change) []Evidence {
	var found []Evidence
	for _, name := range p.units.referringTo(c) {
		found = append(found, Evidence{Unit: name, Source: fromUnit, How: "which " + name + " names"})
	}
	return found
}

// renews reports whether the rule's own steps make a unit take the file up.
func (r *ruleContext) renews(name string) bool {
	return slices.ContainsFunc(r.rule.Steps, func(s policy.Step) bool {
		if !r.units.isAmong(name, s.Units) {
			return false
		}
		return s.Type == policy.Restart || s.Type == policy.Reload && r.reloadCanRead(r.units.next.load(name))
	})
}

// reloadCanRead reports whether a unit has a reload, and opens the file itself. What
// systemd reads or mounts for it, and its program, stay as they were at its start.
func (r *ruleContext) reloadCanRead(u *unit.Unit) bool {
	if hostview.Within(u.Path, quadletDir) || u.Value("Service", "ExecReload") == "" && u.Value("Service", "Type") != "notify-reload" {
		return false
	}
	isTheFile := func(word string) bool {
		word = strings.TrimLeft(unit.Expand(word, u.Name), "-@+!")
		return slices.ContainsFunc(strings.Split(word, ":"), func(pattern string) bool {
			matches, _ := path.Match(pattern, r.change.Name)
			return matches || path.IsAbs(pattern) && hostview.Within(r.change.Name, pattern)
		})
	}
	for _, key := range [...]string{"EnvironmentFile", "LoadCredential", "LoadCredentialEncrypted", "StandardInput", "BindPaths", "BindReadOnlyPaths"} {
		if slices.ContainsFunc(u.Words("Service", key), isTheFile) {
			return false
		}
	}
	return r.units.next.Stat(r.change.Name).Mode&0o111 == 0 || slices.ContainsFunc(u.Words("Service", "ExecReload"), isTheFile) ||
		!slices.ContainsFunc(u.Words("Service", "ExecStart"), isTheFile)
}

// isAmong reports whether a unit is one of those that a rule names, by any of its names.
func (v *unitView) isAmong(name string, names []string) bool {
	return slices.ContainsFunc(names, func(other string) bool {
		return other == unit.Template(name) || v.next.canonicalName(other) == name
	})
}

// libraryFiles are opened by the C library or by OpenSSL in nearly every process,
// so to have opened one says nothing of a service.
var libraryFiles = []string{
	"/etc/passwd", "/etc/group", "/etc/shadow", "/etc/gshadow", "/etc/hosts", "/etc/host.conf", "/etc/resolv.conf", "/etc/nsswitch.conf",
	"/etc/gai.conf", "/etc/services", "/etc/protocols", "/etc/localtime", "/etc/ld.so.cache", "/etc/ld.so.preload",
	"/etc/machine-id", "/etc/os-release", "/etc/ssl/openssl.cnf", "/etc/pki/tls/openssl.cnf",
}

var (
	// loginUnits hold people's shells, so what they open is what someone has looked at.
	loginUnits = []string{"ssh", "sshd", "getty", "serial-getty", "console-getty", "container-getty", "user"}
	// schedulerUnits hold jobs, each of which reads its files when it runs.
	schedulerUnits = []string{"cron", "crond", "anacron", "atd"}
)

// readersOf gives the installed services that the daemon has seen open a file.
func (p *Planner) readersOf(c policy.Change) []model.Reader {
	if p.facts.Readers == nil || slices.Contains(libraryFiles, c.Name) {
		return nil
	}
	host := p.units.forward.old
	var all []model.Reader
	// The kernel reports an open through a link as one of its target.
	for _, file := range model.SortedSet(c.Paths, []string{host.TryReal(c.Name)}) {
		all = append(all, p.facts.Readers(file)...)
	}
	return slices.DeleteFunc(all, func(r model.Reader) bool {
		u := host.load(r.Unit)
		return unit.Type(r.Unit) != "service" || !u.Exists() || hostview.Within(u.Path, "/run/systemd/transient") ||
			r.Unit == agentUnit || r.Unit == p.units.own() || !r.AtStart && slices.Contains(loginUnits, unit.Prefix(r.Unit))
	})
}

// seenReaders gives what the daemon has seen of a file that has no rule, or only
// a fallback. A fallback stands unless a unit read the file at its start, and kept it.
func (p *Planner) seenReaders(c policy.Change, fallback bool) []Evidence {
	if !fallback && p.readEverywhere(c) {
		return nil
	}
	var found []Evidence
	for _, r := range p.readersOf(c) {
		if eachUse := p.readsAtEachUse(r); !fallback || r.AtStart && !r.Repeatedly && !eachUse {
			found = append(found, seenEvidence(r.Unit, eachUse))
		}
	}
	return found
}

// readsAtEachUse reports whether a reader keeps nothing of a file: it is a job, or
// runs jobs, or opens the file again and again and did not need it to start.
func (p *Planner) readsAtEachUse(r model.Reader) bool {
	return p.units.isJob(r.Unit) && !p.units.wanted(p.units.forward.old, r.Unit) ||
		!r.AtStart && (r.Repeatedly || slices.Contains(schedulerUnits, unit.Prefix(r.Unit)))
}

// readEverywhere reports whether more than maxReaders services hold a file. The
// instances of a template count as one.
func (p *Planner) readEverywhere(c policy.Change) bool {
	var holders []string
	for _, r := range p.readersOf(c) {
		if !p.readsAtEachUse(r) {
			holders = model.AppendNew(holders, unit.Prefix(r.Unit))
		}
	}
	return len(holders) > maxReaders
}

func seenEvidence(name string, eachUse bool) Evidence {
	return Evidence{Unit: name, Source: fromDaemon, How: "which the daemon saw " + name + " open", EachUse: eachUse}
}

// otherReaders gives the running services, beside those that a built-in rule knows,
// that read the file when they started. A rule that names no unit to reload or
// restart speaks for each reader: all read anew, or the kernel holds the result.
func (r *ruleContext) otherReaders() []Evidence {
	if !slices.ContainsFunc(r.rule.Steps, func(s policy.Step) bool { return len(s.Units) > 0 }) {
		return nil
	}
	var found []Evidence
	for _, reader := range r.readersOf(r.change) {
		known := slices.ContainsFunc(r.rule.Steps, func(s policy.Step) bool {
			return r.units.isAmong(reader.Unit, s.Units) || r.units.isAmong(reader.Unit, s.IfRunning)
		})
		known = known || policy.MatchUnit(r.rule.IfInstalled, cmp.Or(unit.Template(reader.Unit), reader.Unit))
		if !known && reader.AtStart && r.units.wasRunning(reader.Unit) && !r.units.isOneshot(reader.Unit) {
			found = append(found, seenEvidence(reader.Unit, false))
		}
	}
	if len(found) > maxReaders {
		return nil
	}
	return found
}

func (v *unitView) isOneshot(name string) bool {
	return v.forward.old.load(name).Value("Service", "Type") == "oneshot"
}

// packageServices gives the services of the package that owns a file. It gives none
// if stronger evidence has already picked one of them, and so spares its siblings.
func (p *Planner) packageServices(c policy.Change, stronger []Evidence) []Evidence {
	if p.facts.Owner == nil {
		return nil
	}
	file := c.Name
	if len(c.Paths) == 1 {
		file = c.Paths[0]
	}
	owner := p.facts.Owner(file)
	var found []Evidence
	for _, name := range p.units.likelyReaders(owner.Services) {
		if slices.ContainsFunc(stronger, func(e Evidence) bool { return e.Unit == name }) {
			return nil
		}
		how := "which belongs to the package " + owner.Package + ", as " + name + " does"
		if owner.Path != file {
			how = "whose directory " + owner.Path + " belongs to the package " + owner.Package + ", as " + name + " does"
		}
		found = append(found, Evidence{Unit: name, Source: fromPackage, How: how})
	}
	return found
}

// likelyReaders picks those of a package's services that may read its files: the daemons
// that run, or else the oneshots that stay active, or else the daemons that do not run.
// What sets the host up during a boot always counts, since only a boot runs it again.
func (v *unitView) likelyReaders(services []string) []string {
	host := v.forward.old
	var names, atBoot, running, active, idle []string
	for _, name := range services {
		names = append(append(names, host.canonicalName(name)), v.instances(name)...)
	}
	for _, name := range model.SortedSet(names) {
		switch runs := v.likelyRunning(name); {
		case unit.IsTemplate(name) || !host.load(name).Exists():
		case v.isOneshot(name) && (runs || v.wanted(host, name)) && host.bootOnly(name) != "":
			atBoot = append(atBoot, name)
		case v.isJob(name):
		case v.isOneshot(name):
			if runs && !isPlaceholder(host.load(name)) {
				active = append(active, name)
			}
		case runs || v.mayMend(name):
			running = append(running, name)
		default:
			idle = append(idle, name)
		}
	}
	for _, group := range [...][]string{running, active} {
		if len(group) > maxReaders && !slices.ContainsFunc(services, unit.IsTemplate) {
			return nil
		} else if len(group) > 0 {
			return append(atBoot, group...)
		}
	}
	return append(atBoot, idle...)
}

// isPlaceholder reports whether a service runs nothing, and only groups others.
func isPlaceholder(u *unit.Unit) bool {
	return path.Base(cmp.Or(u.Value("Service", "ExecStart"), "true")) == "true"
}
