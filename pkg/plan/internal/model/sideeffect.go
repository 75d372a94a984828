package model

import (
	"slices"
	"strings"
)

// Selection is some lines of a file, which a command gets as its standard input.
// It names them by their first two words, so that a plan quotes no more than those.
type Selection struct {
	File string   `json:"file"`
	Keys []string `json:"keys"`
}

// KeyOf gives the key that selects a line.
func KeyOf(line string) string {
	words := strings.Fields(line)
	return strings.Join(words[:min(2, len(words))], " ")
}

// From gives the selected lines of the file's text.
func (s *Selection) From(text []byte) (selected []byte) {
	for line := range strings.Lines(string(text)) {
		if slices.Contains(s.Keys, KeyOf(line)) {
			selected = append(selected, line...)
		}
	}
	return selected
}

// String follows a command in a plan. It is empty for nil.
func (s *Selection) String() string {
	if s == nil {
		return ""
	}
	return " < " + s.File + " (" + strings.Join(s.Keys, ", ") + ")"
}

// SideEffect is what a command or a boot does to a path because of the new files.
// The path's state is saved before the update, and a rollback restores it. Like
// Work, it is for private storage alone.
type SideEffect struct {
	// Path may be a glob. Its mode, owner and extended attributes may change.
	Path string `json:"path"`
	// Recursive says that so may those of all below it, and Flags that so may those of chattr.
	Recursive bool `json:"recursive,omitempty"`
	Flags     bool `json:"flags,omitempty"`
	// Makes is what is made, with its parents, if the path is missing.
	Makes NodeType `json:"makes,omitempty"`
	// Replaces says that it is also made in place of something else.
	Replaces bool `json:"replaces,omitempty"`
	// Text is what a new file gets, and with Overwrites one that exists too.
	Text       string `json:"text,omitempty"`
	Overwrites bool   `json:"overwrites,omitempty"`
	// Source is a file or a tree that is copied to the path.
	Source string `json:"source,omitempty"`
}
