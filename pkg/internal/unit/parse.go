package unit

import (
	"slices"
	"strings"
)

// Setting is one assignment in a unit file.
type Setting struct {
	Section, Key, Value string
}

// Settings are assignments in the order that systemd reads them.
type Settings []Setting

// Parse reads a file in systemd's syntax. Like systemd, it skips the lines that
// it cannot understand.
func Parse(text []byte) Settings {
	var settings Settings
	var section, pending string
	take := func(line string) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") && strings.HasSuffix(line, "]") {
			section = line[1 : len(line)-1]
		} else if key, value, ok := strings.Cut(line, "="); ok && section != "" {
			settings = append(settings, Setting{section, strings.TrimSpace(key), strings.TrimSpace(value)})
		}
	}
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		if start := strings.TrimSpace(line); start != "" && (start[0] == '#' || start[0] == ';') {
			continue
		}
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			pending += line[:len(line)-1] + " "
			continue
		}
		take(pending + line)
		pending = ""
	}
	take(pending)
	return settings
}

// accumulates reports whether a key's list only grows: an empty assignment does not reset it.
func accumulates(section, key string) bool {
	switch key {
	case "After", "Before", "Wants", "Requires", "Requisite", "BindsTo", "PartOf", "Upholds", "Conflicts", "StopPropagatedFrom":
		return section == "Unit"
	}
	return section == "Install" && key == "Also"
}

// Values gives a key's values since the last empty assignment, which resets
// every list except those of dependencies.
func (s Settings) Values(section, key string) []string {
	var values []string
	for _, setting := range s {
		switch {
		case setting.Section != section || setting.Key != key:
		case setting.Value != "":
			values = append(values, setting.Value)
		case !accumulates(section, key):
			values = nil
		}
	}
	return values
}

// Value gives a key's last value, or "".
func (s Settings) Value(section, key string) string {
	values := s.Values(section, key)
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// Words gives the words of a key's Values, without the quotes around them.
func (s Settings) Words(section, key string) []string {
	var words []string
	for _, value := range s.Values(section, key) {
		for word := range strings.FieldsSeq(value) {
			words = append(words, strings.Trim(word, `"'`))
		}
	}
	return words
}

// Bool gives the last of a key's values that is a boolean, or fallback. Like
// systemd, it skips any other, even an empty one.
func (s Settings) Bool(section, key string, fallback bool) bool {
	for _, setting := range slices.Backward(s) {
		if setting.Section != section || setting.Key != key {
			continue
		}
		switch strings.ToLower(setting.Value) {
		case "1", "yes", "y", "true", "t", "on":
			return true
		case "0", "no", "n", "false", "f", "off":
			return false
		}
	}
	return fallback
}
