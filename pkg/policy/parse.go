package policy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"

	"github.com/mcagent/mcagent/pkg/internal/unit"
)

const maxSize = 1 << 20

// Parse reads a Policy, or an OpenShift MachineConfiguration, in YAML or JSON.
// Of several documents, a later one beats an earlier one. Source names the data in errors.
func Parse(source string, data []byte) (*Policy, error) {
	if len(data) > maxSize {
		return nil, fmt.Errorf("cannot read policy %s: it is larger than 1 MiB", source)
	}
	d := &decoder{source: source}
	var docs []*Policy
	for stream := yaml.NewDecoder(bytes.NewReader(data)); d.err == nil; {
		var doc yaml.Node
		if err := stream.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("cannot read policy %s: %w", source, err)
		}
		if len(doc.Content) == 1 && d.enter(doc.Content[0]) != nil {
			docs = append(docs, d.document(doc.Content[0], true)...)
		}
	}
	switch {
	case d.err != nil:
		return nil, d.err
	case len(docs) == 0:
		return nil, fmt.Errorf("cannot read policy %s: it is empty", source)
	case len(docs) == 1:
		return docs[0], nil
	}
	p := stack(docs)
	p.Name = cmp.Or(p.Name, source)
	return p, nil
}

func (d *decoder) document(n *yaml.Node, top bool) []*Policy {
	var version, kind string
	p := &Policy{Name: d.source}
	spec := &yaml.Node{Tag: "!!null", Line: n.Line}
	items := spec
	var stray *yaml.Node
	d.pairs(n, "a policy", func(key, value *yaml.Node) {
		switch strings.ToLower(key.Value) {
		case "apiversion":
			version = d.text(value)
		case "kind":
			kind = d.text(value)
		case "metadata":
			d.pairs(value, "metadata", func(key, value *yaml.Node) {
				if strings.EqualFold(key.Value, "name") {
					p.Name = cmp.Or(d.text(value), p.Name)
				}
			})
		case "spec":
			spec = value
		case "items":
			items = value
		case "status":
		default:
			stray = key
		}
	})
	switch {
	case strings.EqualFold(kind, "Policy") && version == "mcagent.io/v1":
		if stray != nil {
			d.fail(stray, "unknown key %q: a policy's settings go under spec", stray.Value)
		}
		d.spec(spec, p)
	case strings.EqualFold(kind, "MachineConfiguration"):
		d.machineConfiguration(spec, p)
	case top && strings.HasSuffix(kind, "List"):
		return slices.Concat(list(d, items, func(n *yaml.Node) []*Policy { return d.document(n, false) })...)
	default:
		d.fail(n, "kind %q of apiVersion %q is not a policy: use Policy of mcagent.io/v1, or OpenShift's MachineConfiguration", kind, version)
	}
	return []*Policy{p}
}

func (d *decoder) spec(n *yaml.Node, p *Policy) {
	d.object(n, "spec", fields{
		"base": func(n *yaml.Node) {
			p.Base = choice(d, n, "base", defaultName, strictName, openshiftName)
		},
		"rules":            func(n *yaml.Node) { p.Rules = append(p.Rules, list(d, n, d.rule)...) },
		"checks":           func(n *yaml.Node) { p.Checks = append(p.Checks, list(d, n, d.check)...) },
		"settle":           func(n *yaml.Node) { p.Settle = new(d.duration(n)) },
		"onFailure":        func(n *yaml.Node) { p.OnFailure = d.onFailure(n) },
		"exclusiveSSHKeys": func(n *yaml.Node) { p.ExclusiveSSHKeys = d.flag(n) },
		"followUnits":      func(n *yaml.Node) { p.FollowUnits = d.flag(n) },
	})
	for i := range p.Rules {
		r := &p.Rules[i]
		r.Source, r.FollowUnits = p.Name, p.FollowUnits
		if r.Name == "" {
			r.Name = fmt.Sprintf("#%d", i+1)
		}
	}
}

func (d *decoder) rule(n *yaml.Node) Rule {
	var r Rule
	d.object(n, "a rule", fields{
		"name":   func(n *yaml.Node) { r.Name = d.text(n) },
		"paths":  func(n *yaml.Node) { r.Paths = filled(d, n, "paths", d.pathPattern) },
		"except": func(n *yaml.Node) { r.Except = filled(d, n, "except", d.pathPattern) },
		"units":  func(n *yaml.Node) { r.Units = filled(d, n, "units", d.unitPattern) },
		"kinds":  func(n *yaml.Node) { r.Kinds = filled(d, n, "kinds", d.kind) },
		"ops": func(n *yaml.Node) {
			r.Ops = filled(d, n, "ops", func(n *yaml.Node) Op { return choice(d, n, "op", Add, Modify, Remove) })
		},
		"actions":    func(n *yaml.Node) { r.Steps = d.steps(n, d.step) },
		"validators": func(n *yaml.Node) { r.Validators = list(d, n, d.command) },
		"checks":     func(n *yaml.Node) { r.Checks = list(d, n, d.check) },
		"onFailure":  func(n *yaml.Node) { r.OnFailure = d.onFailure(n) },
		"drift":      func(n *yaml.Node) { r.Drift = choice(d, n, "drift", DriftReport, DriftRepair, DriftBlock) },
	})
	if r.Paths == nil && r.Units == nil && r.Kinds == nil {
		d.fail(n, "the rule matches nothing: give it paths, units or kinds")
	}
	if r.Steps == nil && r.Validators == nil && r.Checks == nil && r.OnFailure == "" && r.Drift == "" {
		d.fail(n, "the rule says nothing: give it actions, such as [none]")
	}
	return r
}

func (d *decoder) onFailure(n *yaml.Node) OnFailure {
	return choice(d, n, "onFailure", FailRollback, FailReboot, FailHalt)
}

// kind leaves out the kinds that only a boot can bring about, whatever a rule says.
func (d *decoder) kind(n *yaml.Node) Kind {
	return choice(d, n, "kind", KindFile, KindDirectory, KindLink, KindUnit, KindUser, KindGroup, KindSSHKeys, KindIgnition)
}

func (d *decoder) pathPattern(n *yaml.Node) string {
	pattern := path.Clean(d.text(n))
	if !path.IsAbs(pattern) {
		d.fail(n, "the path %q must begin with /", d.text(n))
	}
	d.checkGlob(n, pattern)
	return pattern
}

func (d *decoder) unitPattern(n *yaml.Node) string {
	pattern := d.text(n)
	if !strings.ContainsAny(pattern, "*?[{") {
		return d.unit(n)
	}
	d.checkGlob(n, strings.ReplaceAll(pattern, `\`, `\\`))
	return pattern
}

// checkGlob also bounds the alternatives and the ** of a glob, since the time to match multiplies with each.
func (d *decoder) checkGlob(n *yaml.Node, pattern string) {
	if strings.Count(pattern, "{")+strings.Count(pattern, "**") > 6 || !doublestar.ValidatePattern(pattern) {
		d.fail(n, "%q is not a valid glob, or has more than 6 of { and **", pattern)
	}
}

func (d *decoder) unit(n *yaml.Node) string {
	name := d.text(n)
	switch {
	case !unit.ValidName("a" + path.Ext(name)):
		d.fail(n, "the unit name %q needs a type, such as .service", name)
	case !unit.ValidName(name):
		d.fail(n, `the unit name %q may only have letters, digits and :._-\@, up to 255 of them`, name)
	}
	return name
}
