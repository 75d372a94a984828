package ignition

import (
	"fmt"
	"path"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/coreos/ignition/v2/config/shared/parse"

	"github.com/mcagent/mcagent/pkg/internal/document"
	"github.com/mcagent/mcagent/pkg/internal/unit"
)

// checkUnitName checks the name of a unit or drop-in, of which the library checks only the suffix.
func (c *checker) checkUnitName(n *document.Node, isUnit bool) {
	n.Text = strings.TrimSpace(n.Text)
	switch suffix := path.Ext(n.Text); {
	case !isFileName(n.Text) || isUnit && n.Text == suffix:
		c.Errorf(n, "not a valid name for a unit or a drop-in")
	case hasPlaceholder(n.Text):
		CheckFilledIn(c.Report, n, n.Text)
	case isUnit && !unit.ValidName(n.Text) && suffix != ".snapshot":
		c.Warnf(n, `systemd loads no unit whose name has more than letters, digits and ":-_.\@"`)
	}
}

// checkUnitText refuses contents that systemd would not load. The library lets
// the name of a section run on over the next lines.
func (c *checker) checkUnitText(n *document.Node) {
	if !utf8.ValidString(n.Text) {
		c.Errorf(n, "the contents are not UTF-8")
	}
	number, continued := 0, false
	for line := range strings.Lines(n.Text) {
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
}

// describeUnitError names the first line that the library cannot parse. Its own
// error names none, and may quote the contents.
func describeUnitError(contents string) string {
	lines := slices.Collect(strings.Lines(contents))
	i := sort.Search(len(lines)-1, func(i int) bool { return !parsesAsUnit(strings.Join(lines[:i+1], "")) })
	return fmt.Sprintf("line %d of the contents is not a [Section], a Key=value or a comment, or is longer than 2048 bytes", i+1)
}

func parsesAsUnit(contents string) bool {
	_, err := parse.ParseUnitContents(&contents)
	return err == nil
}
