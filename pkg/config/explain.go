package config

import (
	"fmt"
	"slices"
	"strings"
)

// How says why a field has its value.
type How string

// The reasons for a value, from the strongest.
const (
	// Explicit is a value that the config gives.
	Explicit How = "explicit"
	// Kept is a look-up that an earlier config resolved.
	Kept    How = "kept"
	Default How = "default"
)

// Place is where something was written.
type Place struct {
	Fragment string `json:"fragment,omitempty"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
}

// Origin tells where one value came from. A list has one for each element.
type Origin struct {
	// Field is spelled as in Ignition or a MachineConfig.
	Field string `json:"field"`
	// Value is empty where it may be a secret.
	Value string `json:"value,omitempty"`
	How   How    `json:"how"`
	// Place is zero for a default.
	Place
	// Overrode has the values that lost to this one, the latest first.
	Overrode []Override `json:"overrode,omitempty"`
}

// Override is a value that lost in a merge.
type Override struct {
	Value string `json:"value,omitempty"`
	Place
}

// Explain returns the origins of what r declares under a name: a path, a unit,
// "user:NAME", "group:NAME", "package:NAME" or "os". It returns nil if there is no such thing.
func (r *Resolved) Explain(name string) []Origin {
	origins := r.Origins.of(name)
	e := r.entry(name)
	if e == nil || e.Type == Absent || e.Type == Deleted || e.Type == Hardlink {
		return origins
	}
	const kept = "as found, or else "
	mode, owner := formatMode(defaultFileMode), "root"
	switch {
	case e.Type == Directory:
		mode, owner = kept+formatMode(defaultDirectoryMode), kept+owner
	case e.Type == File && e.Content == nil:
		mode, owner = kept+mode, kept+owner
	case e.Secret != "":
		mode = formatMode(secretMode)
	}
	for _, d := range []Origin{{Field: "mode", Value: mode}, {Field: "user", Value: owner}, {Field: "group", Value: owner}} {
		given := slices.ContainsFunc(origins, func(o Origin) bool { return o.Field == d.Field })
		if !given && (d.Field != "mode" || e.Type != Symlink) {
			d.How = Default
			origins = append(origins, d)
		}
	}
	return origins
}

func formatMode(mode int) string { return "0" + strings.TrimPrefix(fmt.Sprintf("%04o", mode), "0") }
