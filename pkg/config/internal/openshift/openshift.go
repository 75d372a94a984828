// Package openshift reads OpenShift's KubeletConfig, ImageDigestMirrorSet and
// ImageTagMirrorSet. They say what a node should do, and not in which files, since
// those differ from node to node. So a render carries each object's spec as it is.
//
// They are read strictly: the kubelet passes over a key that it does not know.
package openshift

import (
	"strings"

	"github.com/mcagent/mcagent/pkg/config/internal/ignition"
	"github.com/mcagent/mcagent/pkg/internal/document"
)

// The kinds.
const (
	KubeletConfig   = "KubeletConfig"
	DigestMirrorSet = "ImageDigestMirrorSet"
	TagMirrorSet    = "ImageTagMirrorSet"
)

// Kinds lists them.
func Kinds() []string { return []string{KubeletConfig, DigestMirrorSet, TagMirrorSet} }

// KindOf returns the kind that a document spells in any letter case, or "". Other
// projects have a KubeletConfig too, so the group counts if there is one.
func KindOf(kind, group string) string {
	for _, known := range Kinds() {
		if strings.EqualFold(kind, known) && (group == "" || strings.Contains(group, "openshift")) {
			return known
		}
	}
	return ""
}

// Read checks an object. It returns the Ignition config that carries it, and the
// pools that it is for, which is nil for all. Both are of no use if r gains an error.
func Read(r *document.Report, kind, name string, doc *document.Node) (config *document.Node, pools *PoolSelector) {
	var object struct {
		APIVersion string         `json:"apiVersion"`
		Kind       string         `json:"kind"`
		Metadata   *document.Node `json:"metadata"`
		Spec       *document.Node `json:"spec"`
		Status     *document.Node `json:"status"`
	}
	if !decode(r, doc, &object) {
		return nil, nil
	}
	spec := object.Spec
	if spec == nil || spec.Kind != document.Map {
		r.Errorf(doc, "a %s needs a spec", kind)
		return nil, nil
	}
	if kind == KubeletConfig {
		pools = readPoolSelector(r, spec)
	}
	(&merger{Report: r}).add(kind, spec)
	entry := spec.Derive(document.Map, "", "",
		spec.Derive(document.String, "kind", kind),
		spec.Derive(document.String, "name", name),
		spec.Derive(document.String, "spec", string(spec.JSON())))
	return doc.Derive(document.Map, "", "", doc.Derive(document.List, ignition.ObjectsKey, "", entry)), pools
}

// Merge merges the objects that a config carries, in their order. It returns the
// kubelet's settings as JSON, or "" if there are none, and the mirrors sorted by source.
func Merge(r *document.Report, objects *document.Node) (kubelet string, mirrors []Mirrors) {
	m := &merger{Report: r}
	for _, n := range objects.Items() {
		kind := KindOf(n.Get("kind").Str(), "")
		docs, err := document.Parse(strings.ToLower(kind)+"/"+n.Get("name").Str(), []byte(n.Get("spec").Str()))
		if err != nil || len(docs) != 1 || kind == "" {
			r.Errorf(n, "expected the kind and the spec of a KubeletConfig or of a mirror set")
			continue
		}
		m.add(kind, docs[0])
	}
	if len(m.kubelet.Items()) > 0 {
		kubelet = string(m.kubelet.JSON())
	}
	return kubelet, m.mirrors
}

type merger struct {
	*document.Report
	kubelet *document.Node
	mirrors []Mirrors
}

func (m *merger) add(kind string, spec *document.Node) {
	if kind == KubeletConfig {
		m.kubelet = mergeSettings(m.kubelet, readKubeletSpec(m.Report, spec))
	} else {
		m.addMirrorSet(kind, spec)
	}
}

// decode reports whether n could be read into the struct that v points to.
func decode[T any](r *document.Report, n *document.Node, v *T) bool {
	err := document.Decode(n, v)
	if err != nil {
		r.Add(err)
	}
	return err == nil
}
