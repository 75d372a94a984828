package ignition

import (
	"path"
	"strings"
	"unicode/utf8"

	"github.com/mcagent/mcagent/pkg/config/internal/schema"
	"github.com/mcagent/mcagent/pkg/internal/document"
	"github.com/mcagent/mcagent/pkg/internal/unit"
)

func checkUnitName(c *schema.Checker, n *document.Node) bool {
	n.Text = strings.TrimSpace(n.Text)
	suffix := path.Ext(n.Text)
	switch suffix {
	case ".service", ".socket", ".device", ".mount", ".automount", ".swap", ".target", ".path", ".timer", ".snapshot", ".slice", ".scope":
	default:
		c.Errorf(n, "a unit's name ends in its type, such as .service")
		return true
	}
	if !isFileName(n.Text) || n.Text == suffix {
		c.Errorf(n, "not a valid name for a unit")
	} else if !unit.ValidName(n.Text) && suffix != ".snapshot" {
		c.Warnf(n, `systemd loads no unit whose name has more than letters, digits and ":-_.\@"`)
	}
	return true
}

func checkDropinName(c *schema.Checker, n *document.Node) bool {
	if n.Text = strings.TrimSpace(n.Text); !isFileName(n.Text) || path.Ext(n.Text) != ".conf" {
		c.Errorf(n, "a drop-in's name is a file name that ends in .conf")
	}
	return true
}

// checkUnitText refuses the contents of a unit or drop-in that systemd would not load.
func checkUnitText(c *schema.Checker, entry *document.Node) bool {
	n := entry.Get("contents")
	if !utf8.ValidString(n.Str()) {
		c.Errorf(n, "the contents are not UTF-8")
	}
	number, continued := 0, false
	for line := range strings.Lines(n.Str()) {
		number++
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") {
			continue
		}
		if !continued && strings.HasPrefix(line, "[") && !strings.HasSuffix(line, "]") {
			c.Errorf(n, "line %d of the contents begins a section header and does not end in ]", number)
			break
		}
		continued = strings.HasSuffix(line, `\`)
	}
	return true
}
