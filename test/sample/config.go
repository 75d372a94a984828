// Package sample draws configs for property tests, and describes the trees that they leave.
package sample

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"pgregory.net/rapid"
)

// Config is what a config means. [Config.Ignition] draws one way to write it.
type Config struct {
	Nodes []Node
	Units []Unit
	Users []User
}

// Node is a file, a directory or a link.
type Node struct {
	Path, Type string
	// Contents is nil for a file that only appends. For a link it is the target.
	Contents *string
	Append   []string
	Mode     int
	Owner    int
}

// Unit is a systemd unit.
type Unit struct {
	Name     string   `json:"name"`
	Contents string   `json:"contents,omitempty"`
	Enabled  *bool    `json:"enabled,omitempty"`
	Mask     bool     `json:"mask,omitempty"`
	Dropins  []Dropin `json:"dropins,omitempty"`
}

// Dropin is a unit's drop-in.
type Dropin struct {
	Name     string `json:"name"`
	Contents string `json:"contents"`
}

// User is an account.
type User struct {
	Name   string   `json:"name"`
	UID    int      `json:"uid,omitempty"`
	Hash   string   `json:"passwordHash,omitempty"`
	Shell  string   `json:"shell,omitempty"`
	Groups []string `json:"groups,omitempty"`
	Keys   []string `json:"sshAuthorizedKeys,omitempty"`
}

// The paths are few, so that two configs often share one, and each can be of any type.
var paths = []string{
	"/etc/a", "/etc/a/below", "/etc/a/below/deep", "/etc/b", "/etc/shipped", "/etc/shipped.d/more", "/etc/shipped.link",
	"/opt/new/file", "/opt/new/with space", "/srv/ünï", "/usr/local/bin/tool",
}

// Draw draws a config. With owners, its nodes may belong to the ID 1000.
func Draw(t *rapid.T, owners bool) (c Config) {
	for _, path := range paths {
		under := func(n Node) bool { return n.Type != "directory" && strings.HasPrefix(path, n.Path+"/") }
		if rapid.Bool().Draw(t, path) && !slices.ContainsFunc(c.Nodes, under) {
			c.Nodes = append(c.Nodes, drawNode(t, path, owners))
		}
	}
	for _, name := range []string{"own.service", "own.timer", "vendor.service", "wanted.service", "serial@a.service"} {
		if rapid.Bool().Draw(t, name) {
			c.Units = append(c.Units, drawUnit(t, name))
		}
	}
	for _, u := range []User{{Name: "core"}, {Name: "deploy", UID: 1500}} {
		if rapid.Bool().Draw(t, u.Name) {
			u.Hash, u.Shell = pick(t, "", "$6$a$b", "$6$c$d"), pick(t, "", "/bin/dash")
			u.Groups, u.Keys = some(t, "root"), some(t, "ssh-ed25519 AAAA1 one", "ssh-ed25519 AAAA2 two")
			c.Users = append(c.Users, u)
		}
	}
	return c
}

func pick[T any](t *rapid.T, values ...T) T { return rapid.SampledFrom(values).Draw(t, "choice") }

func some(t *rapid.T, values ...string) []string {
	return slices.DeleteFunc(values, func(v string) bool { return rapid.Bool().Draw(t, "without "+v) })
}

func drawNode(t *rapid.T, path string, owners bool) Node {
	n := Node{Path: path, Type: pick(t, "file", "file", "directory", "link")}
	if owners {
		n.Owner = pick(t, 0, 1000)
	}
	switch n.Type {
	case "directory":
		n.Mode = pick(t, 0o755, 0o700, 0o775)
	case "link":
		n.Contents = new(pick(t, "nowhere", "/dev/null", "../etc/passwd"))
	default:
		n.Mode, n.Append = pick(t, 0o644, 0o600, 0o755), some(t, "appended\n", "no newline")
		// To append to what a link leads to is refused.
		if len(n.Append) == 0 || strings.HasSuffix(path, ".link") || rapid.Bool().Draw(t, "contents") {
			n.Contents = new(pick(t, "", "one\n", "two + 100% \x00\xff", "as shipped\n"))
		}
	}
	return n
}

func drawUnit(t *rapid.T, name string) Unit {
	u := Unit{Name: name}
	if pick(t, false, false, false, true) {
		u.Mask = true
		return u
	}
	if strings.HasPrefix(name, "own") || !strings.Contains(name, "@") && rapid.Bool().Draw(t, "contents") {
		u.Contents = "[Unit]\nDescription=" + pick(t, "a", "b") + "\n[Install]\n" +
			pick(t, "WantedBy=multi-user.target", "RequiredBy=basic.target", "WantedBy=a.target b.target\nAlias=other-"+name) + "\n"
	}
	u.Enabled = pick(t, nil, new(true), new(false))
	for _, file := range some(t, "10-a.conf", "20-b.conf") {
		u.Dropins = append(u.Dropins, Dropin{file, "[Unit]\nAfter=" + pick(t, "a", "b") + ".service\n"})
	}
	return u
}

type (
	resource struct {
		Source      string `json:"source"`
		Compression string `json:"compression,omitempty"`
	}
	owner struct {
		ID int `json:"id"`
	}
	entry struct {
		Path      string     `json:"path"`
		Overwrite bool       `json:"overwrite,omitempty"`
		Contents  *resource  `json:"contents,omitempty"`
		Append    []resource `json:"append,omitempty"`
		Target    *string    `json:"target,omitempty"`
		Mode      int        `json:"mode,omitempty"`
		User      *owner     `json:"user,omitempty"`
		Group     *owner     `json:"group,omitempty"`
	}
)

// Ignition draws one way to write the config: its spec version, order and encodings.
func (c Config) Ignition(t *rapid.T, versions ...string) string {
	storage := map[string][]entry{}
	for _, n := range rapid.Permutation(c.Nodes).Draw(t, "order") {
		e := entry{Path: n.Path, Mode: n.Mode, Overwrite: n.Contents != nil}
		if n.Owner != 0 {
			e.User, e.Group = &owner{n.Owner}, &owner{n.Owner}
		}
		if n.Type == "link" {
			e.Target = n.Contents
		} else if n.Contents != nil {
			e.Contents = new(encode(t, *n.Contents))
			if n.Mode == 0o644 && rapid.Bool().Draw(t, "default mode") {
				e.Mode = 0
			}
		}
		for _, text := range n.Append {
			e.Append = append(e.Append, encode(t, text))
		}
		list := map[string]string{"file": "files", "directory": "directories", "link": "links"}[n.Type]
		storage[list] = append(storage[list], e)
	}
	return fmt.Sprintf(`{"ignition": {"version": %q}, "storage": %s, "systemd": {"units": %s}, "passwd": {"users": %s}}`, pick(t, versions...),
		marshal(storage), marshal(rapid.Permutation(c.Units).Draw(t, "order")), marshal(rapid.Permutation(c.Users).Draw(t, "order")))
}

func marshal[T any](v T) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

// encode draws one of the ways to put text in a data URL.
func encode(t *rapid.T, text string) resource {
	switch pick(t, "plain", "base64", "gzip") {
	case "plain":
		return resource{Source: "data:," + strings.ReplaceAll(url.QueryEscape(text), "+", "%20")}
	case "base64":
		return resource{Source: "data:text/plain;charset=utf-8;base64," + base64.StdEncoding.EncodeToString([]byte(text))}
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return resource{"data:;base64," + base64.StdEncoding.EncodeToString(packed.Bytes()), "gzip"}
}
