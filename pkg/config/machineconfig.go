package config

import (
	"path/filepath"
	"strings"
	"unicode"

	"github.com/mcagent/mcagent/pkg/config/internal/ignition"
	"github.com/mcagent/mcagent/pkg/config/internal/schema"
	"github.com/mcagent/mcagent/pkg/internal/document"
)

// osSchema returns the shape of a MachineConfig's spec. Its rules drop the
// values that never win a merge: false, empty and "default".
func osSchema() *schema.Type {
	word := schema.Text().With(checkWord)
	return schema.Object(
		schema.Opt("kernelArguments", schema.List(schema.Text().With(ignition.CheckKernelArguments))),
		schema.Opt("extensions", schema.Set(word)),
		schema.Opt("kernelType", schema.Text().With(checkKernelType)),
		schema.Opt("fips", schema.Bool().With(func(_ *schema.Checker, n *document.Node) bool { return n.True() })),
		schema.Opt("osImageURL", word),
		schema.Opt("baseOSExtensionsContainerImage", word),
	)
}

// checkWord admits what can be one argument of a command, and is no option.
func checkWord(c *schema.Checker, n *document.Node) bool {
	n.Text = strings.TrimSpace(n.Text)
	if strings.HasPrefix(n.Text, "-") || strings.ContainsFunc(n.Text, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		c.Errorf(n, "expected one word of ASCII that does not begin with -")
	}
	return n.Text != ""
}

func checkKernelType(c *schema.Checker, n *document.Node) bool {
	switch n.Text = strings.ToLower(strings.TrimSpace(n.Text)); n.Text {
	case "", "default":
		return false
	case "realtime", "64k-pages":
	default:
		c.Errorf(n, `expected "default", "realtime" or "64k-pages"`)
	}
	return true
}

func machineConfigSchema() *schema.Type {
	// The Ignition config is checked later, by the rules of its own version.
	spec := osSchema().Extend("", schema.Opt("config", &schema.Type{Unchecked: true, Fields: ignition.Schema().Fields}))
	return schema.Object(append(schema.Ignored("apiVersion", "kind", "metadata", "status"), schema.Opt("spec", spec))...)
}

func metadataSchema() *schema.Type {
	return schema.Object(append([]schema.Field{schema.Opt("name", schema.Text())}, schema.Ignored(
		"labels", "annotations", "namespace", "generateName", "uid", "resourceVersion", "generation", "selfLink",
		"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "ownerReferences", "finalizers", "managedFields",
	)...)...)
}

func (l *loader) addMachineConfig(doc *document.Node) {
	f := l.newFragment(doc, doc.Find("metadata"), true)
	if n := doc.Find("apiVersion"); !n.Empty() && !strings.EqualFold(strings.TrimSpace(n.Text), machineConfigGroup+"/v1") {
		l.report.Warnf(n, "read as %s/v1", machineConfigGroup)
	}
	failures := l.report.Failures()
	(&schema.Checker{Report: &l.report}).Check(machineConfigSchema(), doc)
	if l.report.Failures() > failures {
		return
	}
	f.os = doc.Get("spec")
	config := f.os.Take("config")
	if config != nil {
		ignition.Read(&l.report, config)
	}
	l.addFragment(f, config)
}

// newFragment names the config in doc, and reads its metadata, which may be nil.
func (l *loader) newFragment(doc, metadata *document.Node, machineConfig bool) *Fragment {
	file := doc.Source().File
	f := &Fragment{Name: filepath.Base(file), File: file, doc: doc.Derive(document.Null, "", ""), strict: l.options.Strict}
	if name := strings.TrimSpace(metadata.Find("name").Str()); name != "" {
		f.Name = name
	}
	doc.SetSource(&document.Source{File: file, Fragment: f.Name, MachineConfig: machineConfig})
	if metadata == nil {
		return f
	}
	labels := metadata.Find("labels")
	f.Labels = l.stringMap(labels)
	for _, label := range labels.Items() {
		if strings.EqualFold(label.Key, roleLabel) {
			f.Role = strings.TrimSpace(label.Text)
			f.Labels[roleLabel] = f.Role
		} else if document.Resembles(label.Key, roleLabel) && !strings.HasSuffix(label.Key, "/pool") && labels.Find(roleLabel) == nil {
			l.report.Errorf(label, "unknown label; did you mean %q?", roleLabel)
		}
	}
	(&schema.Checker{Report: &l.report}).Check(metadataSchema(), metadata)
	return f
}

func (l *loader) stringMap(n *document.Node) map[string]string {
	if n.Empty() && len(n.Items()) == 0 {
		return nil
	}
	if n.Kind != document.Map {
		l.report.Errorf(n, "expected a mapping, found %s", n.Kind)
		return nil
	}
	m := make(map[string]string, len(n.Kids))
	for _, kid := range n.Kids {
		if kid.Kind >= document.List {
			l.report.Errorf(kid, "expected text, found %s", kid.Kind)
		}
		m[kid.Key] = kid.Text
	}
	return m
}
