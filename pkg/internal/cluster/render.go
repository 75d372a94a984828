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
	"k8s.io/apimachinery/pkg/labels"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/kubesecret"
	"github.com/mcagent/mcagent/pkg/internal/rollout"
)

const (
	// PoolLabel marks a render as the controller's, and names its pool.
	PoolLabel = own + "pool"
	// Refresh is an annotation of a pool. Each new value looks up its remote
	// sources and image tags again.
	Refresh = own + "refresh"
	// Ignored is an annotation of a pool: the [config.Ignored] of its last render, in
	// JSON. It is not in the render, since that would change the render's name.
	Ignored = own + "ignored"
)

// Inputs are what a pool's render is made of. Each list is sorted by kind and name.
type Inputs struct {
	Pool                *Group
	Fragments, Policies []*unstructured.Unstructured
	// Unselected has the configs that no pool picks, which count as ignored input.
	Unselected []*unstructured.Unstructured
	// Arrivals must lose nothing that an unselected config declares.
	Arrivals []Arrival
	// Parsed holds, by [KindAndName], the fragments that were read from files.
	Parsed map[string]*config.Fragment
	// Secret is as in [rollout.RenderInput].
	Secret func(kubesecret.Ref) (kubesecret.Source, error)

	// objects is what the inputs were picked from, or nil.
	objects *Objects
}

// InputsOf picks the inputs of a pool that can be used.
func (o *Objects) InputsOf(g *Group) Inputs {
	in := Inputs{Pool: g, objects: o}
	in.Fragments = slices.DeleteFunc(slices.Clone(o.NodeSettings), func(s *unstructured.Unstructured) bool { return !o.takes(g, s) })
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
	for _, s := range o.NodeSettings {
		if !slices.ContainsFunc(l.Groups, func(g *Group) bool { return g.Err == nil && o.takes(g, s) }) {
			unselected = append(unselected, s)
		}
	}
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

// Version changes whenever one of the pool's own inputs does.
func (in Inputs) Version() string {
	return in.version((*unstructured.Unstructured).GetResourceVersion)
}

func (in Inputs) version(of func(*unstructured.Unstructured) string) string {
	return digestVersions(slices.Concat(in.Fragments, in.Policies), of, in.Pool.Annotations[Refresh])
}

// digestVersions changes whenever suffix or the version of one of the objects does.
func digestVersions(objects []*unstructured.Unstructured, version func(*unstructured.Unstructured) string, suffix string) string {
	h := sha256.New()
	for _, o := range objects {
		fmt.Fprintf(h, "%s@%s ", o.GetUID(), version(o))
	}
	fmt.Fprint(h, suffix)
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// Render is a pool's inputs, merged and pinned.
type Render struct {
	Object *unstructured.Unstructured
	Configuration
	// Ignored is the new value of the pool's annotation of that name.
	Ignored  string
	Warnings []string
	// Inputs is what the render reads of a node.
	Inputs config.HostInputs
}

// renderStatus is the status of a render: what it holds besides the config.
type renderStatus struct {
	// Policies is a List in JSON.
	Policies string `json:"policies,omitempty"`
	// Pins is a config.Pins in JSON.
	Pins    string `json:"pins,omitempty"`
	Refresh string `json:"refresh,omitempty"`
}

func statusOf(render *unstructured.Unstructured) renderStatus {
	fields, _, _ := unstructured.NestedStringMap(render.Object, "status")
	return renderStatus{Policies: fields["policies"], Pins: fields["pins"], Refresh: fields["refresh"]}
}

// Render merges the inputs. previous is the pool's last render, or nil.
func (in Inputs) Render(ctx context.Context, previous *unstructured.Unstructured, options config.ResolveOptions) (_ *Render, err error) {
	if err := in.checkServed(); err != nil {
		return nil, err
	}
	// InputsOf has done the selecting, so that a broken fragment fails only the pools that use it.
	pool := *in.Pool.Rules
	pool.Configs = labels.Everything()
	input := rollout.RenderInput{Pool: &pool, Input: config.Input{Policies: documents(in.Policies)}, Options: options, NodesFetch: true, Secret: in.Secret}
	for _, o := range in.Fragments {
		fragments, err := in.parse(o)
		if err != nil {
			return nil, err
		}
		input.Input.Fragments = append(input.Input.Fragments, fragments...)
	}
	if len(in.Fragments) == 0 {
		input.Input.Fragments = emptyConfig()
	}
	for _, o := range in.Unselected {
		// Only its role matters, so a fault in its spec must neither hide it nor fail this pool.
		fragments, _ := in.parse(selectionOf(o))
		input.Unselected = append(input.Unselected, fragments...)
	}
	if input.Options.Previous, err = in.previous(ctx, previous, options.MaxFileSize); err != nil {
		return nil, err
	}
	render, err := rollout.NewRender(ctx, input)
	if err != nil {
		return nil, err
	}
	if err := in.checkArrivals(ctx, render.Resolved, options.MaxFileSize); err != nil {
		return nil, err
	}
	r := &Render{Warnings: render.Warnings, Inputs: render.Resolved.HostInputs}
	if len(render.Ignored) > 0 {
		r.Ignored = string(toJSON(render.Ignored))
	}
	if r.Object, err = in.object(render); err != nil {
		return nil, err
	}
	r.Name = r.Object.GetName()
	for _, f := range render.Config.Fragments {
		if resource, ok := NodeSettingKinds[f.Kind]; ok {
			r.Source = append(r.Source, corev1.ObjectReference{APIVersion: resource.GroupVersion().String(), Kind: f.Kind, Name: f.Name})
		} else if len(in.Fragments) > 0 {
			r.Source = append(r.Source, corev1.ObjectReference{APIVersion: r.Object.GetAPIVersion(), Kind: KindConfig, Name: f.Name})
		}
	}
	return r, nil
}

func (in Inputs) parse(o *unstructured.Unstructured) ([]*config.Fragment, error) {
	if f := in.Parsed[KindAndName(o)]; f != nil {
		return []*config.Fragment{f}, nil
	}
	input, err := config.Parse([]config.InputFile{{Name: KindAndName(o), Data: essentialJSON(o)}}, config.LoadOptions{})
	if err != nil {
		return nil, err
	}
	return input.Fragments, nil
}

// previous returns what the last render declared, looked up and ignored. It fetches nothing.
func (in Inputs) previous(ctx context.Context, render *unstructured.Unstructured, maxFileSize int64) (*config.Resolved, error) {
	last := &config.Resolved{}
	if render == nil {
		return last, nil
	}
	// A render that can no longer be read must not keep its pool from getting a new one.
	if r := Declared(ctx, render, maxFileSize); r != nil {
		last = &config.Resolved{Entries: r.Entries, Units: r.Units, Users: r.Users, Groups: r.Groups, OS: r.OS, Packages: r.Packages}
		last.Kubelet, last.Mirrors = r.Kubelet, r.Mirrors
	}
	_ = json.Unmarshal([]byte(in.Pool.Annotations[Ignored]), &last.Ignored) // With no valid record, all that is ignored is new.
	if s := statusOf(render); s.Pins != "" && s.Refresh == in.Pool.Annotations[Refresh] {
		if err := json.Unmarshal([]byte(s.Pins), &last.Pins); err != nil {
			return nil, fmt.Errorf("cannot read status.pins of %s: %w", render.GetName(), err)
		}
	}
	return last, nil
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
	doc.Status = renderStatus{Policies: string(render.Policies), Pins: string(toJSON(render.Pins)), Refresh: in.Pool.Annotations[Refresh]}
	data, o := toJSON(doc), &unstructured.Unstructured{}
	if err := o.UnmarshalJSON(data); err != nil {
		return nil, err
	}
	o.SetName(rollout.RenderName(in.Pool.Name, data))
	o.SetLabels(map[string]string{PoolLabel: in.Pool.Name})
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
