package model

import "strings"

// GeneratedFile is a file that the planner has made for a config's kubelet settings or mirrors.
// It depends on what the host had at the time, so the ledger keeps it.
type GeneratedFile struct {
	Path string `json:"path"`
	Text string `json:"text"`
	// ForMirrors is set if it is for the mirrors, and not for the kubelet.
	ForMirrors bool `json:"forMirrors,omitempty"`
	// Partial is set if Text is only some lines of a file that is otherwise the host's. They
	// follow the lines in After, or end the file if there are none, in place of those in Replaces.
	Partial  bool   `json:"partial,omitempty"`
	After    string `json:"after,omitempty"`
	Replaces string `json:"replaces,omitempty"`
}

// Apply gives the file's text, given the host's own.
func (f GeneratedFile) Apply(own string) string {
	switch {
	case !f.Partial:
		return f.Text
	case f.After == "":
		return own + f.Text
	}
	return strings.Replace(own, f.After+f.Replaces, f.After+f.Text, 1)
}

// Undo gives the host's own text, given that of a Partial file which others may have edited since.
func (f GeneratedFile) Undo(text string) string {
	if before, after, found := strings.Cut(text, f.Text); found && f.After == "" && startsWithKey(after) {
		// Someone has added a key to our table, which therefore stays.
		lines := strings.TrimSuffix(f.Text, "\n")
		return before + lines[:strings.LastIndexByte(lines, '\n')+1] + after
	}
	return strings.Replace(text, f.Text, f.Replaces, 1)
}

// startsWithKey reports whether some TOML has a key before its first table.
func startsWithKey(text string) bool {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			return line[0] != '['
		}
	}
	return false
}
