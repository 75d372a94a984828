package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/rollout"
)

const (
	// History is an annotation of a pool: its [rollout.History] in JSON. It changes in one
	// write with spec.configuration, so the two always agree.
	History = own + "history"
	// Commit is an annotation of a config, a policy or a pool, which a delivery tool may set.
	// The history also reads ociRevision.
	Commit      = own + "commit"
	ociRevision = "org.opencontainers.image.revision"
)

// historyOf reads a pool's history. It is empty if there is none, or if it cannot be read.
func historyOf(pool *unstructured.Unstructured) (h rollout.History) {
	if json.Unmarshal([]byte(pool.GetAnnotations()[History]), &h) != nil {
		return rollout.History{}
	}
	return h
}

// SetHistory stores a pool's history, with the render that it ends in and any other annotations,
// of which an empty one is removed. It fails if the pool has changed since it was read.
func (c *Client) SetHistory(ctx context.Context, g *Group, h rollout.History, target Configuration, annotations map[string]string) error {
	values := map[string]*string{History: new(string(toJSON(h)))}
	for key, value := range annotations {
		if values[key] = nil; value != "" {
			values[key] = &value
		}
	}
	const format = `{"metadata":{"resourceVersion":%q,"annotations":%s},"spec":{"configuration":{"name":%q,"source":%s}}}`
	pool, err := c.PatchPool(ctx, g.Name, fmt.Appendf(nil, format, g.ResourceVersion, toJSON(values), target.Name, toJSON(target.Source)))
	if err != nil {
		return err
	}
	g.History, g.Spec.Configuration = h, target
	g.Annotations, g.ResourceVersion, g.Generation = pool.GetAnnotations(), pool.GetResourceVersion(), pool.GetGeneration()
	return nil
}

// Declared returns what a MachineConfig declares, or nil if there is none or it cannot be read. It fetches nothing.
func Declared(ctx context.Context, object *unstructured.Unstructured, maxFileSize int64) *config.Resolved {
	if object == nil {
		return nil
	}
	c, _, err := NewBundle(object).Open()
	if err != nil {
		return nil
	}
	r, err := c.Resolve(ctx, config.ResolveOptions{MaxFileSize: maxFileSize})
	if err != nil {
		return nil
	}
	return r
}

// SourceInputs describes the objects that the pool's render is made of.
func (in Inputs) SourceInputs() []rollout.SourceInput {
	pool := in.Pool
	own := append(toJSON(pool.Spec.MachineConfigSelector), pool.Annotations[Refresh]...)
	inputs := []rollout.SourceInput{sourceInput("machineconfigpool/"+pool.Name, pool, own, `"f:machineConfigSelector"`, `"f:`+Refresh+`"`)}
	for _, o := range slices.Concat(in.Fragments, in.Policies) {
		inputs = append(inputs, sourceInput(KindAndName(o), o, essentialJSON(o), `"f:spec"`, `"f:labels"`))
	}
	return inputs
}

// sourceInput names the managers who last wrote one of the fields. Their times are in whole seconds, so they may tie.
func sourceInput(name string, o metav1.Object, content []byte, fields ...string) rollout.SourceInput {
	in := rollout.SourceInput{Name: name, Digest: config.ContentOf(content).Digest[:16]}
	in.Commit.ID = cmp.Or(o.GetAnnotations()[Commit], o.GetAnnotations()[ociRevision])
	var last time.Time
	var managers []string
	for _, m := range o.GetManagedFields() {
		if m.Time == nil || m.FieldsV1 == nil || m.Time.Time.Before(last) ||
			!slices.ContainsFunc(fields, func(field string) bool { return strings.Contains(m.FieldsV1.String(), field) }) {
			continue
		}
		if m.Time.After(last) {
			last, managers = m.Time.Time, nil
		}
		managers = append(managers, m.Manager)
	}
	if len(managers) > 0 {
		in.By = "manager " + strings.Join(managers, " or ")
	}
	return in
}

// Arrival is a config from outside a pool, and one of the pool's nodes that has it.
type Arrival struct {
	Node   *corev1.Node
	Config *unstructured.Unstructured
}

// SetUnselected gives the inputs the configs that no pool picks. If there are any, it
// also finds the configs from outside the pool that its nodes have, each once.
func (in *Inputs) SetUnselected(o *Objects, l *Layout) {
	if in.Unselected = o.Unselected(l); len(in.Unselected) == 0 {
		return
	}
	seen := map[string]bool{in.Pool.Spec.Configuration.Name: true}
	for _, n := range in.Pool.Nodes {
		name := n.Annotations[DesiredConfig]
		if seen[name] || in.Pool.History.Has(name) {
			continue
		}
		seen[name] = true
		if c := o.Config(name); c != nil {
			in.Arrivals = append(in.Arrivals, Arrival{n, c})
		}
	}
	slices.SortFunc(in.Arrivals, func(a, b Arrival) int { return byName(a.Config, b.Config) })
}

// Key changes whenever the pool must be rendered and checked again. version gives that of one object.
func (in Inputs) Key(version func(*unstructured.Unstructured) string) string {
	objects := slices.Clone(in.Unselected)
	for _, a := range in.Arrivals {
		objects = append(objects, a.Config)
	}
	return digestVersions(objects, version, in.version(version))
}

func (in Inputs) checkArrivals(ctx context.Context, render *config.Resolved, maxFileSize int64) error {
	var arrivals []rollout.Arrival
	for _, a := range in.Arrivals {
		if declared := Declared(ctx, a.Config, maxFileSize); declared != nil {
			arrivals = append(arrivals, rollout.Arrival{Node: a.Node.Name, Config: declared})
		}
	}
	if len(arrivals) == 0 {
		return nil
	}
	var unselected []*config.Fragment
	for _, o := range in.Unselected {
		fragments, _ := in.parse(o) // A fault in a fragment that the pool does not use must not fail it.
		unselected = append(unselected, fragments...)
	}
	return rollout.CheckArrival(ctx, render, arrivals, unselected, maxFileSize)
}
