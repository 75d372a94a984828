package policy

import (
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// machineConfiguration reads a nodeDisruptionPolicy. The rest of the spec is
// for OpenShift's operators.
func (d *decoder) machineConfiguration(spec *yaml.Node, p *Policy) {
	var files, others []Rule
	d.pairs(spec, "spec", func(key, value *yaml.Node) {
		if !strings.EqualFold(key.Value, "nodeDisruptionPolicy") {
			return
		}
		d.object(value, "nodeDisruptionPolicy", fields{
			"files": func(n *yaml.Node) { files = list(d, n, d.fileEntry) },
			"units": func(n *yaml.Node) { others = append(others, list(d, n, d.unitEntry)...) },
			"sshkey": func(n *yaml.Node) {
				d.object(n, "sshkey", fields{"actions": func(n *yaml.Node) {
					if len(d.items(n)) > 0 {
						others = append(others, Rule{Name: "sshkey", Kinds: []Kind{KindSSHKeys, KindUser}, Steps: d.steps(n, d.typedStep)})
					}
				}})
			},
		})
	})
	slices.SortStableFunc(files, func(a, b Rule) int { return len(b.Name) - len(a.Name) })
	p.Rules = slices.Concat(others, files)
	for i := range p.Rules {
		p.Rules[i].Source = p.Name
	}
}

func (d *decoder) fileEntry(n *yaml.Node) Rule {
	r := Rule{Longest: true}
	d.object(n, "an entry of files", fields{
		"path":    func(n *yaml.Node) { r.Name = path.Clean(d.text(n)) },
		"actions": func(n *yaml.Node) { r.Steps = d.steps(n, d.typedStep) },
	})
	if !path.IsAbs(r.Name) || r.Steps == nil {
		d.fail(n, "an entry of files needs actions, and a path that begins with /")
	}
	r.Paths = []string{r.Name}
	if literal := QuotePath(r.Name); literal != r.Name {
		r.Paths = []string{literal, literal + "/**"}
	}
	return r
}

// QuotePath gives the pattern that matches a path whose name may look like a glob.
func QuotePath(path string) string {
	var b strings.Builder
	for i := range len(path) {
		if strings.IndexByte(`*?[]{}\`, path[i]) >= 0 {
			b.WriteByte('\\')
		}
		b.WriteByte(path[i])
	}
	return b.String()
}

func (d *decoder) unitEntry(n *yaml.Node) Rule {
	var r Rule
	d.object(n, "an entry of units", fields{
		"name":    func(n *yaml.Node) { r.Name = d.unit(n) },
		"actions": func(n *yaml.Node) { r.Steps = d.steps(n, d.typedStep) },
	})
	if r.Name == "" || r.Steps == nil {
		d.fail(n, "an entry of units needs a name and actions")
	}
	r.Units = []string{r.Name}
	return r
}

func (d *decoder) typedStep(n *yaml.Node) Step {
	var s Step
	services := map[ActionType]string{}
	service := func(t ActionType) func(*yaml.Node) {
		return func(n *yaml.Node) {
			d.object(n, string(t), fields{"serviceName": func(n *yaml.Node) { services[t] = d.unit(n) }})
		}
	}
	d.object(n, "an action", fields{
		"type": func(n *yaml.Node) {
			name := choice(d, n, "action type", "None", "Reboot", "Drain", "DaemonReload", "Reload", "Restart")
			s.Type = ActionType(strings.ToLower(strings.Replace(name, "Daemon", "daemon-", 1)))
		},
		"reload":  service(Reload),
		"restart": service(Restart),
	})
	switch {
	case s.Type == "":
		d.fail(n, "an action needs a type")
	case s.Type != Reload && s.Type != Restart:
	case services[s.Type] == "":
		d.fail(n, "the action needs %s.serviceName", s.Type)
	default:
		s.Units = []string{services[s.Type]}
	}
	return s
}

// yieldToLonger keeps OpenShift's default entries in force beneath a user's
// shorter path, as they are there.
func yieldToLonger(rules []Rule) {
	for i := range rules {
		r := &rules[i]
		if !r.Longest {
			continue
		}
		for _, base := range builtin(openshiftName).Rules {
			for _, p := range base.Paths {
				if p != r.Name && matchAny(r.Paths, p) && !slices.Contains(r.Except, p) {
					r.Except = append(slices.Clip(r.Except), p)
				}
			}
		}
	}
}
