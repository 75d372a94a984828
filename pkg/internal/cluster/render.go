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
	unselected := slices.DeleteFunc(slices.Concat(o.Configs, withRole), func(c *unstructured.Unstructured) bool {
		return IsRender(c) || slices.ContainsFunc(l.Groups, func(g *Group) bool { return g.Err == nil && g.Rules.Selects(c.GetLabels()) })
	})
	slices.SortFunc(unselected, byName)
	return unselected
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
	Warnings []string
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
func (in Inputs) Render(ctx context.Context, previous *unstructured.Unstructured, options config.ResolveOptions) (*Render, error) {
	if last := statusOf(previous); last.Pins != "" && last.Refresh == in.Refresh {
		options.Previous = &config.Resolved{}
		if err := json.Unmarshal([]byte(last.Pins), &options.Previous.Pins); err != nil {
			return nil, fmt.Errorf("cannot read status.pins of %s: %w", previous.GetName(), err)
		}
	}
	fragments, err := in.parseFragments()
	if err != nil {
		return nil, err
	}
	// InputsOf has done the selecting, so that a broken fragment fails only the pools that use it.
	render, err := rollout.NewRender(ctx, rollout.RenderInput{
		Pool: rollout.Everything(in.Pool), Fragments: fragments, Policies: documents(in.Policies), Options: options, NodesFetch: true,
	})
	if err != nil {
		return nil, err
	}
	r := &Render{Warnings: render.Warnings}
	if r.Object, err = in.object(render); err != nil {
		return nil, err
	}
	r.Name = r.Object.GetName()
	for _, f := range render.Config.Fragments {
		r.Source = append(r.Source, corev1.ObjectReference{APIVersion: r.Object.GetAPIVersion(), Kind: KindConfig, Name: f.Name})
	}
	return r, nil
}

func (in Inputs) parseFragments() (fragments []*config.Fragment, err error) {
	for _, o := range in.Fragments {
		if f := in.Parsed[o.GetName()]; f != nil {
			fragments = append(fragments, f)
			continue
		}
		input, err := config.Parse([]config.InputFile{{Name: KindAndName(o), Data: essentialJSON(o)}}, config.LoadOptions{})
		if err != nil {
			return nil, err
		}
		fragments = append(fragments, input.Fragments...)
	}
	return fragments, nil
}

// object returns the render as a MachineConfig. Its name is a digest of the JSON
// of doc, so the fields and their order must stay as they are.
func (in Inputs) object(render rollout.Render) (*unstructured.Unstructured, error) {
	var doc struct {
		APIVersion string          `json:"apiVersion"`
		Kind       string          `json:"kind"`
		Spec       json.RawMessage `json:"spec"`
		Status     renderStatus    `json:"status"`
	}
	if err := json.Unmarshal(render.Config.JSON(), &doc); err != nil {
		return nil, err
	}
	doc.Status = renderStatus{Policies: string(render.Policies), Pins: string(toJSON(render.Pins)), Refresh: in.Refresh}
	data, o := toJSON(doc), &unstructured.Unstructured{}
	if err := o.UnmarshalJSON(data); err != nil {
		return nil, err
	}
	o.SetName(rollout.RenderName(in.Pool, data))
	o.SetLabels(map[string]string{PoolLabel: in.Pool})
	return o, nil
}

// toJSON is for plain data and for what was read from JSON, which always marshal.
func toJSON(v any) []byte {
	data, _ := json.Marshal(v)
	return data
}

// essentialJSON leaves out all that the API server and kubectl add to an object.
func essentialJSON(o *unstructured.Unstructured) []byte {
	doc := &unstructured.Unstructured{}
	doc.SetGroupVersionKind(o.GroupVersionKind())
	doc.SetName(o.GetName())
	if role := o.GetLabels()[rollout.RoleLabel]; role != "" {
		doc.SetLabels(map[string]string{rollout.RoleLabel: role})
	}
	if spec, ok := o.Object["spec"]; ok {
		doc.Object["spec"] = spec
	}
	return toJSON(doc)
}

// KindAndName names an object as kubectl does.
func KindAndName(o *unstructured.Unstructured) string {
	return strings.ToLower(o.GetKind()) + "/" + o.GetName()
}

func documents(objects []*unstructured.Unstructured) (docs []config.Document) {
	for _, o := range objects {
		docs = append(docs, config.Document{File: KindAndName(o), Data: essentialJSON(o)})
	}
	return docs
}
