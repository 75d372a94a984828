package config

import (
	"cmp"
	"strings"

	"github.com/mcagent/mcagent/pkg/config/internal/ignition"
	"github.com/mcagent/mcagent/pkg/config/internal/template"
	"github.com/mcagent/mcagent/pkg/internal/document"
)

// eachTemplate calls visit for each template in n, with the node that holds its text.
func eachTemplate(n *document.Node, visit func(at *document.Node, text string)) {
	switch {
	case n.Get("template") == nil:
	case n.Get("contents") != nil:
		visit(n.Get("contents"), n.Get("contents").Text)
	case n.Get("source") != nil && !isRemote(n):
		visit(n.Get("source"), inlineText(n))
	}
	for _, kid := range n.Items() {
		eachTemplate(kid, visit)
	}
}

func inlineText(resource *document.Node) string {
	return string(ignition.AppendData(nil, sourceOf(resource)))
}

// fillIn returns a template with the host's values filled in. If the config needs a host and
// has none, it returns the text as it is.
func (r *resolver) fillIn(e *Entry, at *document.Node, text string) string {
	if r.out.HostInputs != "" {
		return text
	}
	t, err := template.Parse(text)
	if err == nil {
		execute := t.Execute
		if strings.Contains(e.Path, "/systemd/") {
			execute = t.ExecuteForUnit
		}
		text, err = execute(template.Values(*cmp.Or(r.options.Host, &Host{})))
	}
	if err != nil {
		r.report.Errorf(at, "cannot fill in %s: %w", e.Path, err)
	}
	return text
}

// fillInUnit is fillIn for a unit or a drop-in, whose text can be checked only now.
func (r *resolver) fillInUnit(e *Entry, contents *document.Node) string {
	failures := r.report.Failures()
	text := r.fillIn(e, contents, contents.Text)
	switch {
	case r.out.HostInputs != "" || r.report.Failures() > failures:
	case strings.TrimSpace(text) == "" && !strings.HasSuffix(e.Path, ".conf"):
		r.report.Errorf(contents, "the template gives an empty unit, which systemd reads as masked; use hosts to limit a unit to some hosts")
	default:
		ignition.CheckUnitContents(&r.report, contents.Derive(document.String, contents.Key, text))
	}
	return text
}
