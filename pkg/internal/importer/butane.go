package importer

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// butane is the part of a Butane config that an import writes, in the order that it is printed.
type butane struct {
	Variant string `yaml:"variant"`
	Version string `yaml:"version"`
	Passwd  struct {
		Groups []group `yaml:"groups,omitempty"`
		Users  []user  `yaml:"users,omitempty"`
	} `yaml:"passwd,omitempty"`
	Storage struct {
		Directories []entry `yaml:"directories,omitempty"`
		Files       []entry `yaml:"files,omitempty"`
		Links       []entry `yaml:"links,omitempty"`
	} `yaml:"storage,omitempty"`
	Systemd struct {
		Units []*systemdUnit `yaml:"units,omitempty"`
	} `yaml:"systemd,omitempty"`
}

type entry struct {
	Path     commented `yaml:"path"`
	Target   *text     `yaml:"target,omitempty"`
	Hard     bool      `yaml:"hard,omitempty"`
	Mode     *mode     `yaml:"mode,omitempty"`
	User     *owner    `yaml:"user,omitempty,flow"`
	Group    *owner    `yaml:"group,omitempty,flow"`
	Contents *contents `yaml:"contents,omitempty"`
}

type owner struct {
	Name string `yaml:"name,omitempty"`
	ID   *int   `yaml:"id,omitempty"`
}

type contents struct {
	Inline *text  `yaml:"inline,omitempty"`
	Source string `yaml:"source,omitempty"`
}

type systemdUnit struct {
	Name     string   `yaml:"name"`
	Enabled  *bool    `yaml:"enabled,omitempty"`
	Mask     bool     `yaml:"mask,omitempty"`
	Contents text     `yaml:"contents,omitempty"`
	Dropins  []dropin `yaml:"dropins,omitempty"`
}

type dropin struct {
	Name     text `yaml:"name"`
	Contents text `yaml:"contents"`
}

type user struct {
	Name         string   `yaml:"name"`
	UID          int      `yaml:"uid"`
	PrimaryGroup string   `yaml:"primary_group,omitempty"`
	Groups       []string `yaml:"groups,omitempty,flow"`
	Gecos        text     `yaml:"gecos,omitempty"`
	Home         string   `yaml:"home_dir,omitempty"`
	NoCreateHome bool     `yaml:"no_create_home,omitempty"`
	Shell        string   `yaml:"shell,omitempty"`
	PasswordHash string   `yaml:"password_hash,omitempty"`
	Keys         []text   `yaml:"ssh_authorized_keys,omitempty"`
}

type group struct {
	Name string `yaml:"name"`
	GID  int    `yaml:"gid"`
}

func (b *butane) encode() ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(b); err != nil {
		return nil, fmt.Errorf("cannot write the config: %w", err)
	}
	err := encoder.Close()
	return out.Bytes(), err
}

// mode is printed in octal.
type mode uint32

// MarshalYAML implements yaml.Marshaler.
func (m mode) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprintf("0%03o", uint32(m))}, nil
}

// text is printed as a block of lines where YAML reads that back the same, and else with escapes.
type text string

// MarshalYAML implements yaml.Marshaler.
func (t text) MarshalYAML() (any, error) { return t.node(), nil }

func (t text) node() *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: string(t)}
	needsEscape := func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsPrint(r) }
	switch {
	case strings.ContainsFunc(n.Value, needsEscape) || strings.TrimLeft(n.Value, " \t\n") != n.Value || strings.HasSuffix(n.Value, "\n\n"):
		n.Style = yaml.DoubleQuotedStyle
	case strings.Contains(n.Value, "\n"):
		n.Style = yaml.LiteralStyle
	case strings.HasPrefix(n.Value, "{") || strings.HasPrefix(n.Value, "<") || strings.HasPrefix(n.Value, "$"):
		n.Style = yaml.DoubleQuotedStyle // Without quotes it would look like a template that was not filled in.
	}
	return n
}

// commented is text with a comment after it.
type commented struct{ value, comment string }

// MarshalYAML implements yaml.Marshaler.
func (c commented) MarshalYAML() (any, error) {
	n := text(c.value).node()
	if n.LineComment = c.comment; n.Style == yaml.LiteralStyle {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n, nil
}

func isText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

func contentsOf(data []byte) *contents {
	if isText(data) {
		return &contents{Inline: new(text(data))}
	}
	return &contents{Source: "data:;base64," + base64.StdEncoding.EncodeToString(data)}
}
