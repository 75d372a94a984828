package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/rollout"
)

const (
	// PoolLabel marks a render as the controller's, and names its pool.
	PoolLabel = own + "pool"
	// Refresh is an annotation of a pool. Each new value looks up its remote
	// sources and image tags again.
	Refresh = own + "refresh"
)

// Inputs are what a pool's render is made of. Each list is sorted by kind and name.
type Inputs struct {
	Pool                string
	Fragments, Policies []*unstructured.Unstructured
	Refresh             string
	// Parsed holds, by name, the fragments that were read from files.
	Parsed map[string]*config.Fragment
}

// InputsOf picks the inputs of a pool that can be used.
func (o *Objects) InputsOf(g *Group) Inputs {
	in := Inputs{Pool: g.Name, Refresh: g.Annotations[Refresh]}
	for _, c := range o.Configs {
		if !IsRender(c) && g.Rules.Selects(c.GetLabels()) {
			in.Fragments = append(in.Fragments, c)
		}
	}
	for _, p := range o.Policies {
		if p.GetLabels()[rollout.RoleLabel] == "" || g.Rules.Selects(p.GetLabels()) {
			in.Policies = append(in.Policies, p)
		}
	}
	slices.SortFunc(in.Fragments, byName)
	slices.SortFunc(in.Policies, byName)
	return in
}

// Unselected returns the fragments and the policies with a role that no pool picks.
func (o *Objects) Unselected(l *Layout) []*unstructured.Unstructured {
	withRole := slices.DeleteFunc(slices.Clone(o.Policies), func(p *unstructured.Unstructured) bool { return p.GetLabels()[rollout.RoleLabel] == "" })
	return slices.SortedFunc(slices.Values(slices.DeleteFunc(slices.Concat(o.Configs, withRole), func(c *unstructured.Unstructured) bool {
		return IsRender(c) || slices.ContainsFunc(l.Groups, func(g *Group) bool { return g.Err == nil && g.Rules.Selects(c.GetLabels()) })
	})), byName)
}

func byName(a, b *unstructured.Unstructured) int {
	return cmp.Or(cmp.Compare(a.GetKind(), b.GetKind()), cmp.Compare(a.GetName(), b.GetName()))
}

// IsRender reports whether a MachineConfig is a render, ours or OpenShift's, and so no fragment.
func IsRender(c *unstructured.Unstructured) bool {
	_, named := rollout.PoolOfRender(c.GetName())
	return named || c.GetLabels()[PoolLabel] != ""
}

// Version changes whenever one of the inputs does.
func (in Inputs) Version() string {
	h := sha256.New()
	for _, o := range slices.Concat(in.Fragments, in.Policies) {
		fmt.Fprintf(h, "%s@%s ", o.GetUID(), o.GetResourceVersion())
	}
	fmt.Fprint(h, in.Refresh)
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// Render is a pool's inputs, merged and pinned.
type Render struct {
	Object *unstructured.Unstructured
	Configuration
	Warnings []config.Warning
}

// renderStatus is the status of a render: what it holds besides the config.
type renderStatus struct {
	// Policies is a List in JSON.
	Policies string `json:"policies,omitempty"`
	// Pins is a config.Pins in JSON.
	Pins    string `json:"pins,omitempty"`
	Refresh string `json:"refresh,omitempty"`
}

func statusOf(render *unstructured.Unstructured) (s renderStatus) {
	if render != nil {
		fields, _, _ := unstructured.NestedStringMap(render.Object, "status")
		s = renderStatus{Policies: fields["policies"], Pins: fields["pins"], Refresh: fields["refresh"]}
	}
	return s
}

// Render merges the inputs. What previous had looked up is kept; it may be nil.
func (in Inputs) Render(ctx context.Context, previous *unstructured.Unstructured, lookUp config.ResolveOptions) (*Render, error) {
	merged, err := in.merge()
	if err != nil {
		return nil, err
	}
	status := renderStatus{Refresh: in.Refresh}
	if status.Policies, err = packPolicies(in.Policies, func(map[string]string) bool { return true }); err != nil {
		return nil, err
	}
	if last := statusOf(previous); last.Pins != "" && last.Refresh == in.Refresh {
		lookUp.Previous = &config.Resolved{}
		if err := json.Unmarshal([]byte(last.Pins), &lookUp.Previous.Pins); err != nil {
			return nil, fmt.Errorf("cannot read status.pins of %s: %w", previous.GetName(), err)
		}
	}
	pinned, pins, err := merged.Pin(ctx, lookUp)
	if err != nil {
		return nil, err
	}
	// What no node could resolve must reach none.
	resolved, err := pinned.Resolve(ctx, config.ResolveOptions{MaxFileSize: lookUp.MaxFileSize})
	if err != nil {
		return nil, err
	}
	pinsJSON, err := json.Marshal(pins)
	if err != nil {
		return nil, err
	}
	status.Pins = string(pinsJSON)

	r := &Render{Warnings: resolved.Warnings}
	if r.Object, err = renderObject(in.Pool, pinned, status); err != nil {
		return nil, err
	}
	r.Name = r.Object.GetName()
	for _, f := range merged.Fragments {
		r.Source = append(r.Source, corev1.ObjectReference{APIVersion: r.Object.GetAPIVersion(), Kind: KindConfig, Name: f.Name})
	}
	return r, nil
}

func renderObject(pool string, c *config.Config, status renderStatus) (*unstructured.Unstructured, error) {
	var doc struct {
		APIVersion string          `json:"apiVersion"`
		Kind       string          `json:"kind"`
		Spec       json.RawMessage `json:"spec"`
		Status     renderStatus    `json:"status"`
	}
	if err := json.Unmarshal(c.JSON(), &doc); err != nil {
		return nil, err
	}
	doc.Status = status
	data, err := json.Marshal(doc)
	if err != nil {
		return nil, err
	}
	o := &unstructured.Unstructured{}
	if err := o.UnmarshalJSON(data); err != nil {
		return nil, err
	}
	o.SetName(rollout.RenderName(pool, data))
	o.SetLabels(map[string]string{PoolLabel: pool})
	return o, nil
}

// document leaves out all that the server and kubectl add to an object.
func document(o *unstructured.Unstructured) *unstructured.Unstructured {
	doc := &unstructured.Unstructured{}
	doc.SetGroupVersionKind(o.GroupVersionKind())
	doc.SetName(o.GetName())
	if role := o.GetLabels()[rollout.RoleLabel]; role != "" {
		doc.SetLabels(map[string]string{rollout.RoleLabel: role})
	}
	if spec, ok := o.Object["spec"]; ok {
		doc.Object["spec"] = spec
	}
	return doc
}

func (in Inputs) merge() (*config.Config, error) {
	var fragments []*config.Fragment
	for _, o := range in.Fragments {
		if f := in.Parsed[o.GetName()]; f != nil {
			fragments = append(fragments, f)
			continue
		}
		data, err := json.Marshal(document(o))
		if err != nil {
			return nil, err
		}
		input, err := config.Parse([]config.InputFile{{Name: Title(o), Data: data}}, config.LoadOptions{})
		if err != nil {
			return nil, err
		}
		fragments = append(fragments, input.Fragments...)
	}
	return config.Merge(fragments)
}

// Title names an object as kubectl does.
func Title(o *unstructured.Unstructured) string {
	return strings.ToLower(o.GetKind()) + "/" + o.GetName()
}

// packPolicies checks the policies that are for a pool or a role, and gives them as one document.
func packPolicies(policies []*unstructured.Unstructured, selects func(labels map[string]string) bool) (string, error) {
	docs := make([]rollout.PolicyDocument, len(policies))
	for i, p := range policies {
		data, err := json.Marshal(document(p))
		if err != nil {
			return "", err
		}
		docs[i] = rollout.PolicyDocument{Source: Title(p), Data: data}
	}
	list, err := rollout.PackPolicies(docs, selects)
	return string(list), err
}
