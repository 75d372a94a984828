package openshift

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/document"
)

// readKubeletSpec returns the settings in a KubeletConfig's spec, as the kubelet spells them.
func readKubeletSpec(r *document.Report, n *document.Node) *document.Node {
	var spec struct {
		Settings   *document.Node `json:"kubeletConfig"`
		LogLevel   *int32         `json:"logLevel"`
		AutoSizing bool           `json:"autoSizingReserved"`
		TLSProfile *document.Node `json:"tlsSecurityProfile"`
	}
	decode(r, n, &spec)
	if spec.AutoSizing {
		r.Errorf(n.Find("autoSizingReserved"), "this needs OpenShift's own script on each node; set kubeletConfig.systemReserved instead")
	}
	if spec.TLSProfile != nil {
		r.Errorf(spec.TLSProfile, "OpenShift's profiles are not supported; set kubeletConfig.tlsMinVersion and tlsCipherSuites instead")
	}
	if spec.Settings != nil {
		checkValue(r, spec.Settings, "")
	}
	settings := mergeSettings(n.WithKids(nil), spec.Settings)
	settings.Take("apiVersion")
	settings.Take("kind")
	if level := spec.LogLevel; level != nil {
		if *level < 0 || *level > 10 {
			r.Errorf(n.Find("logLevel"), "expected a number from 0 to 10")
		}
		logging := n.Derive(document.Map, "logging", "", n.Derive(document.Number, "verbosity", strconv.Itoa(int(*level))))
		settings = mergeSettings(settings, n.Derive(document.Map, "", "", logging))
	}
	return settings
}

// mergeSettings merges as the kubelet merges its drop-ins: mappings key by key, and
// all else whole. It sorts the keys, so that equal settings give equal JSON.
func mergeSettings(earlier, later *document.Node) *document.Node {
	if later == nil {
		return earlier
	}
	if later.Kind != document.Map {
		return later
	}
	merged := later.WithKids(slices.Clone(earlier.Items()))
	for _, kid := range later.Kids {
		merged.Put(mergeSettings(earlier.Get(kid.Key), kid))
	}
	slices.SortFunc(merged.Kids, func(a, b *document.Node) int { return strings.Compare(a.Key, b.Key) })
	return merged
}
