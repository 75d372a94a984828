package config

import (
	"slices"

	"github.com/mcagent/mcagent/pkg/config/internal/ignition"
	"github.com/mcagent/mcagent/pkg/internal/document"
)

// ReplaceSecrets returns c with what replace gives for the content of each secret of one
// kind. Call it after [Config.Pin], which merges the included configs in.
func (c *Config) ReplaceSecrets(kind SecretKind, replace func(content []byte) ([]byte, error)) (*Config, error) {
	if !slices.ContainsFunc(c.layers, layer.isExtended) {
		return c, nil
	}
	var report document.Report
	edit := func(n *document.Node) *document.Node {
		if n.Key != "contents" || SecretKind(n.Get("secret").Str()) != kind {
			return n
		}
		source := n.Get("source")
		if content, err := replace(ignition.AppendData(nil, sourceOf(n))); err != nil {
			report.Errorf(source, "%w", err)
		} else {
			n.Put(ignition.NewResource(source, "", content).Get("source"))
		}
		return n
	}
	replaced := *c
	replaced.layers = slices.Clone(c.layers)
	for i, l := range c.layers {
		replaced.layers[i].config = l.config.Edit(edit)
	}
	if err := report.Err(); err != nil {
		return nil, err
	}
	replaced.merged = c.merged.Edit(edit)
	return &replaced, report.Err()
}
