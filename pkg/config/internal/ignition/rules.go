package ignition

import (
	"math"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mcagent/mcagent/pkg/config/internal/schema"
	"github.com/mcagent/mcagent/pkg/internal/document"
)

// The kernel's NAME_MAX and PATH_MAX.
const (
	maxName = 255
	maxPath = 4095
)

// checkPath checks and cleans the path of a file, directory or link.
func checkPath(c *schema.Checker, entry *document.Node) bool {
	n := entry.Get("path")
	switch p := n.Text; {
	case !path.IsAbs(p):
		c.Errorf(n, "the path must begin with /")
	case len(p) > maxPath || len(p) > maxName && slices.ContainsFunc(strings.Split(p, "/"), tooLong):
		c.Errorf(n, "the path is too long: the limits are %d bytes, and %d for each name in it", maxPath, maxName)
	case strings.IndexByte(p, 0) >= 0 || !utf8.ValidString(p):
		c.Errorf(n, "the path holds a NUL or is not UTF-8")
	case strings.Contains(p, "/../") || strings.HasSuffix(p, "/.."):
		c.Errorf(n, `the path must not hold ".."`)
	case path.Clean(p) == "/":
		c.Errorf(n, "the root directory cannot be declared")
	default:
		if strings.TrimSpace(p) != p {
			c.Warnf(n, "the path ends in white space")
		}
		n.Text = path.Clean(p)
	}
	return true
}

func tooLong(name string) bool { return len(name) > maxName }

func checkFile(c *schema.Checker, file *document.Node) bool {
	if n := file.Get("path"); len(n.Text) > 1 && strings.HasSuffix(n.Text, "/") {
		c.Errorf(n, "the path of a file must not end in /")
	}
	return checkPath(c, file)
}

func checkLink(c *schema.Checker, link *document.Node) bool {
	if n := link.Get("target"); len(n.Text) > maxPath || strings.IndexByte(n.Text, 0) >= 0 || !utf8.ValidString(n.Text) {
		c.Errorf(n, "the target is too long, holds a NUL or is not UTF-8")
	}
	return checkPath(c, link)
}

func checkOwner(c *schema.Checker, owner *document.Node) bool {
	if owner.Get("id") != nil && owner.Get("name") != nil {
		c.Warnf(owner.Take("name"), "ignored, since id is set too")
	}
	return true
}

func checkNatural(c *schema.Checker, n *document.Node) bool {
	if i, _ := n.Int(); i < 0 || int64(i) >= math.MaxUint32 {
		c.Errorf(n, "expected a number from 0 to %d", uint32(math.MaxUint32-1))
	}
	return true
}

func isFileName(name string) bool {
	return !tooLong(name) && isLine(name) && !strings.Contains(name, "/")
}

// isLine reports whether text is valid UTF-8 with no control character.
func isLine(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

func checkAccountName(c *schema.Checker, n *document.Node) bool {
	name := strings.TrimSpace(n.Text)
	if !isFileName(name) || strings.ContainsAny(name, ":, ") || strings.HasPrefix(name, "-") || name == "." || name == ".." {
		c.Errorf(n, "not a valid name for a user or a group")
	}
	n.Text = name
	return name != ""
}

// checkAccountField keeps out what would add a field or a line to /etc/passwd.
func checkAccountField(c *schema.Checker, n *document.Node) bool {
	n.Text = strings.TrimSpace(n.Text)
	if !isLine(n.Text) || strings.Contains(n.Text, ":") {
		c.Errorf(n, "must not hold a colon or a control character")
	}
	return true
}

func checkHome(c *schema.Checker, n *document.Node) bool {
	if checkAccountField(c, n); n.Text != "" && !path.IsAbs(n.Text) {
		c.Errorf(n, "the path must begin with /")
	}
	return true
}

func checkSSHKey(c *schema.Checker, n *document.Node) bool {
	if strings.Contains(n.Text, "PRIVATE KEY-----") {
		c.Errorf(n, "this is a private key; give the public one")
	} else if !utf8.ValidString(n.Text) || strings.IndexByte(n.Text, 0) >= 0 {
		c.Errorf(n, "the key holds a NUL or is not UTF-8")
	}
	return true
}

// CheckKernelArguments is the rule for a string of one or more kernel arguments.
func CheckKernelArguments(c *schema.Checker, n *document.Node) bool {
	parts := strings.Split(n.Text, `"`)
	if len(parts)%2 == 0 {
		c.Errorf(n, "a double quote is not closed")
	}
	for i, part := range parts {
		if quoted := i%2 == 1; !quoted {
			part = strings.Join(strings.Fields(part), " ")
		}
		if !isLine(part) {
			c.Errorf(n, "a kernel argument must not hold a control character")
			break
		}
	}
	return strings.TrimSpace(n.Text) != ""
}
