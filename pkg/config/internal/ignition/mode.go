package ignition

import (
	"strconv"
	"strings"

	"github.com/mcagent/mcagent/pkg/config/internal/schema"
	"github.com/mcagent/mcagent/pkg/internal/document"
)

func checkMode(c *schema.Checker, n *document.Node) bool {
	mode, _ := n.Int()
	meant, mistaken := meantAsOctal(mode)
	const mistake = "mode %d is decimal, which is %#o in octal; you probably mean %#o, or %d in JSON"
	switch decimal := !strings.HasPrefix(strings.TrimSpace(n.Text), "0"); {
	case decimal && mistaken && mode > 0o777:
		c.Errorf(n, mistake, mode, mode, meant, meant)
	case decimal && mistaken:
		c.Warnf(n, mistake, mode, mode, meant, meant)
	case mode < 0 || mode > 0o7777:
		c.Errorf(n, "a mode is from 0 to 07777")
	case mode > 0o777 && c.Minor < SpecialModeBits:
		c.Warnf(n, "the setuid, setgid and sticky bits are ignored before Ignition spec 3.%d", SpecialModeBits)
		n.Text = strconv.Itoa(mode & 0o777)
	case mistaken && mode > 0o777:
		// As text it stays octal when rendered, and so can be read again.
		n.Kind, n.Text = document.String, "0"+strconv.FormatInt(int64(mode), 8)
	}
	return true
}

// meantAsOctal reports whether the decimal digits of mode make a usual mode
// when read as octal, while mode itself is a strange one.
func meantAsOctal(mode int) (meant int, ok bool) {
	octal, err := strconv.ParseUint(strconv.Itoa(mode), 8, 12)
	return int(octal), err == nil && usual(int(octal)) && !usual(mode)
}

// usual reports whether the owner may read, and the others may do no more than
// the owner, and write only where they may also read or search.
func usual(mode int) bool {
	owner, group, other := mode>>6&7, mode>>3&7, mode&7
	return mode <= 0o7777 && owner&4 != 0 && (group|other)&^owner == 0 && group != 2 && other != 2
}
