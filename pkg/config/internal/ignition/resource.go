package ignition

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/mcagent/mcagent/pkg/config/internal/schema"
	"github.com/mcagent/mcagent/pkg/internal/dataurl"
	"github.com/mcagent/mcagent/pkg/internal/document"
)

func checkSource(c *schema.Checker, n *document.Node) bool {
	source := strings.TrimSpace(n.Text)
	if source == "" {
		source = "data:,"
	}
	if dataurl.Is(source) {
		var err error
		if n.Text, err = dataurl.Clean(source); err != nil {
			c.Errorf(n, "%w", err)
		}
		return true
	}
	n.Text = source
	// The parser's errors quote the URL, and text here may be misplaced contents.
	u, err := url.Parse(source)
	if err != nil {
		u = &url.URL{}
	}
	switch u.Scheme {
	case "http", "https":
		if u.Hostname() == "" {
			c.Errorf(n, "the URL has no host")
		}
	case "tftp", "s3", "gs", "arn", "oem", "ftp", "file", "oci":
		c.Errorf(n, "the scheme %q is not supported; use data, http or https", u.Scheme)
	default:
		c.Errorf(n, `expected a URL whose scheme is data, http or https; text is given as "data:,TEXT"`)
	}
	return true
}

func checkCompression(c *schema.Checker, n *document.Node) bool {
	n.Text = strings.ToLower(strings.TrimSpace(n.Text))
	if n.Text != "" && n.Text != "gzip" {
		c.Errorf(n, `the only compression is "gzip"`)
	}
	return n.Text != ""
}

func checkHash(c *schema.Checker, n *document.Node) bool {
	n.Text = strings.ToLower(strings.TrimSpace(n.Text))
	function, digits, _ := strings.Cut(n.Text, "-")
	sum, err := hex.DecodeString(digits)
	valid := err == nil && (function == "sha256" && len(sum) == sha256.Size || function == "sha512" && len(sum) == sha512.Size)
	if n.Text != "" && !valid {
		c.Errorf(n, `expected "sha256-" and 64 hex digits, or "sha512-" and 128`)
	}
	return valid
}

func checkHeader(c *schema.Checker, header *document.Node) bool {
	if n := header.Get("name"); !httpguts.ValidHeaderFieldName(n.Text) {
		c.Errorf(n, "not a valid name for an HTTP header")
	}
	if n := header.Get("value"); n != nil {
		if n.Text = strings.TrimSpace(n.Text); !httpguts.ValidHeaderFieldValue(n.Text) {
			c.Errorf(n, "not a valid value for an HTTP header")
		}
	}
	return true
}

func checkResource(c *schema.Checker, n *document.Node) bool {
	source := n.Get("source")
	switch {
	case source == nil && n.Get("verification") != nil:
		c.Errorf(n, "verification needs a source")
	case source == nil && len(n.Kids) > 0:
		c.Warnf(n, "ignored, since it has no source")
	case n.Get("httpHeaders") != nil && dataurl.Is(source.Text):
		c.Errorf(n.Get("httpHeaders"), "headers need an http or https source")
	}
	return source != nil
}

func checkProxy(c *schema.Checker, n *document.Node) bool {
	if n.Text == "" {
		return false
	}
	if u, err := url.Parse(n.Text); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		c.Errorf(n, "expected an http or https URL")
	}
	return true
}
