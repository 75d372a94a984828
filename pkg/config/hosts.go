package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mcagent/mcagent/pkg/config/internal/template"
	"github.com/mcagent/mcagent/pkg/internal/document"
)

// Host has the values by which a config may differ from host to host. Templates
// read them, and a fragment's hosts selects by the labels.
type Host struct {
	Name   string            `json:"name,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	Vars   map[string]string `json:"vars,omitempty"`
}

// nameLabel selects a host by its name. A Node has it, and other hosts are given it.
const nameLabel = "kubernetes.io/hostname"

func (h Host) selectable() labels.Set {
	set := labels.Set{nameLabel: h.Name}
	maps.Copy(set, h.Labels)
	return set
}

// Equal reports whether h and other have the same values.
func (h Host) Equal(other Host) bool {
	return h.Name == other.Name && maps.Equal(h.Labels, other.Labels) && maps.Equal(h.Vars, other.Vars)
}

// Check refuses the labels that Kubernetes would, and vars whose names an annotation could not have.
func (h Host) Check() error {
	for _, key := range slices.Sorted(maps.Keys(h.Labels)) {
		if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(h.Labels[key])...); len(problems) > 0 {
			return fmt.Errorf("labels: %q: %s", key, problems[0])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(h.Vars)) {
		if strings.Contains(key, "/") || len(validation.IsQualifiedName(key)) > 0 {
			return fmt.Errorf("vars: %q: a name has up to 63 letters, digits, dots, dashes and underscores", key)
		}
	}
	return nil
}

// HostInputs names the values of a host that a config reads, with commas between
// them, as in "labels.site,name,vars.ip". It is empty if the config reads none.
type HostInputs string

// Of returns h less the values that the config does not read. The config resolves
// to the same for both, so a change of another value need not be rolled out.
func (in HostInputs) Of(h Host) Host {
	return Host(template.Values(h).Only(setOf(strings.Split(string(in), ","))))
}

// inputsOf returns what layers read of a host.
func inputsOf(layers []layer) HostInputs {
	var reads []string
	for _, l := range layers {
		for _, r := range l.hosts {
			if reads = append(reads, "labels."+r.Key()); r.Key() == nameLabel {
				reads = append(reads, "name")
			}
		}
		eachTemplate(l.config, func(_ *document.Node, text string) {
			// Each template was checked when it was read.
			if t, err := template.Parse(text); err == nil {
				reads = slices.AppendSeq(reads, maps.Keys(t.Reads))
			}
		})
	}
	return HostInputs(strings.Join(sortedSet(reads), ","))
}

// A selector limits a layer to the hosts that meet each of its requirements.
type selector []labels.Requirement

// labelSelector is spelled as in Kubernetes.
type labelSelector struct {
	MatchLabels      map[string]string `json:"matchLabels"`
	MatchExpressions []struct {
		Key      string   `json:"key"`
		Operator string   `json:"operator"`
		Values   []string `json:"values"`
	} `json:"matchExpressions"`
}

var selectorOperators = map[string]selection.Operator{
	"In": selection.In, "NotIn": selection.NotIn, "Exists": selection.Exists, "DoesNotExist": selection.DoesNotExist,
}

// readSelector reads a config's hosts, which may be nil.
func (r *reader) readSelector(n *document.Node) (s selector) {
	if n == nil {
		return nil
	}
	var written labelSelector
	if err := document.Decode(n, &written); err != nil {
		r.report.Add(err)
		return nil
	}
	require := func(key string, operator selection.Operator, values ...string) {
		if requirement, err := labels.NewRequirement(key, operator, values); err != nil {
			r.report.Errorf(n, "%w", err)
		} else {
			s = append(s, *requirement)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(written.MatchLabels)) {
		require(key, selection.In, written.MatchLabels[key])
	}
	for _, e := range written.MatchExpressions {
		if operator, ok := selectorOperators[e.Operator]; ok {
			require(e.Key, operator, e.Values...)
		} else {
			r.report.Errorf(n, "an operator is In, NotIn, Exists or DoesNotExist")
		}
	}
	if len(written.MatchLabels)+len(written.MatchExpressions) == 0 {
		r.report.Errorf(n, "the selector is empty; to select all hosts, leave hosts out")
	}
	return s
}

func (s selector) matches(set labels.Set) bool {
	return !slices.ContainsFunc(s, func(r labels.Requirement) bool { return !r.Matches(set) })
}

func (s selector) equal(other selector) bool {
	return slices.EqualFunc(s, other, labels.Requirement.Equal)
}

// missingLabel returns a label that s needs and that set lacks altogether, or "".
func (s selector) missingLabel(set labels.Set) string {
	for _, r := range s {
		if !set.Has(r.Key()) && !r.Matches(set) {
			return r.Key()
		}
	}
	return ""
}

// render returns s as the hosts of a config.
func (s selector) render(at *document.Node) *document.Node {
	expressions := at.Derive(document.List, "matchExpressions", "")
	for _, r := range s {
		expression := at.Derive(document.Map, "", "", at.Derive(document.String, "key", r.Key()))
		for name, operator := range selectorOperators {
			if operator == r.Operator() {
				expression.Put(at.Derive(document.String, "operator", name))
			}
		}
		for _, value := range r.ValuesUnsorted() {
			values := expression.Ensure(document.List, "values")
			values.Kids = append(values.Kids, at.Derive(document.String, "", value))
		}
		expressions.Kids = append(expressions.Kids, expression)
	}
	return at.Derive(document.Map, "hosts", "", expressions)
}

// forHost returns the layers that apply to the host. With no host, that is all of them.
func (r *resolver) forHost(layers []layer) []layer {
	host := r.options.Host
	if r.hasLimited = r.hasLimited || slices.ContainsFunc(layers, layer.isLimited); host == nil {
		return layers
	}
	set := host.selectable()
	return slices.DeleteFunc(slices.Clone(layers), func(l layer) bool {
		if label := l.hosts.missingLabel(set); label != "" && r.options.RequireLabels && !l.isRef() {
			why := "skipped: it is for hosts with the label " + label + ", which this host was not given; to leave it out, give the label another value"
			r.skipped = append(r.skipped, ignoredAt(l.config, "label "+label+" of "+l.config.Source().Fragment, why))
		}
		return !l.hosts.matches(set)
	})
}

// runs splits layers where the selector changes. A layer that is yet to be fetched is a run by itself.
func runs(layers []layer) (all [][]layer) {
	for i, l := range layers {
		if i == 0 || l.isRef() || layers[i-1].isRef() || !l.hosts.equal(layers[i-1].hosts) {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], l)
	}
	return all
}

// mixesHosts reports whether r.merged has layers that may never meet on one host.
func (r *resolver) mixesHosts() bool { return r.hasLimited && r.options.Host == nil }

// resolveRuns fetches and checks the files of each run of layers by itself, since the
// merge of all hides a file that a layer for other hosts overrides. It sets r.runs.
func (r *resolver) resolveRuns() {
	merged, entries, units, origins := r.merged, r.out.Entries, r.out.Units, r.origins
	r.origins = originWriter{}
	for _, run := range runs(slices.DeleteFunc(slices.Clone(r.layers), layer.isRef)) {
		l := layer{config: mergeLayers(run), hosts: run[0].hosts}
		r.merged, r.out.Entries, r.out.Units = l.config.WithKids(slices.Clone(l.config.Kids)), nil, nil
		r.merged.Put(merged.Get("ignition"))
		r.resolveEntries()
		r.runs = append(r.runs, l)
	}
	r.merged, r.out.Entries, r.out.Units, r.origins = merged, entries, units, origins
}
