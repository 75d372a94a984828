package plan

import (
	"strings"
)

// Apply gives current with the lines of each edit's key set to its After. New
// keys go to the end. All other lines stay as they are, in their order.
func (op RecordOp) Apply(current []byte) []byte {
	pending := make(map[string]string, len(op.Edits))
	for _, edit := range op.Edits {
		pending[edit.Key] = edit.After
	}
	out := make([]byte, 0, len(current))
	put := func(key string) {
		if pending[key] == "" {
			return
		}
		if len(out) > 0 && out[len(out)-1] != '\n' {
			out = append(out, '\n')
		}
		out = append(append(out, pending[key]...), '\n')
		pending[key] = ""
	}
	for line := range strings.Lines(string(current)) {
		key := op.Format.key(line)
		if _, edited := pending[key]; edited {
			put(key)
		} else {
			out = append(out, line...)
		}
	}
	for _, edit := range op.Edits {
		put(edit.Key)
	}
	return out
}

// key is empty for a comment or a blank line.
func (f RecordFormat) key(line string) string {
	line = strings.TrimSpace(line)
	if line == "" || line[0] == '#' {
		return ""
	}
	if f == AuthorizedKeys {
		return parseKey(line).id
	}
	name, _, _ := strings.Cut(line, ":")
	return name
}

// records maps each key in a file to its lines, joined by newlines.
func (f RecordFormat) records(text []byte) map[string]string {
	records := map[string]string{}
	for line := range strings.Lines(string(text)) {
		key := f.key(line)
		if key == "" {
			continue
		}
		line = strings.TrimSuffix(line, "\n")
		if earlier, ok := records[key]; ok {
			line = earlier + "\n" + line
		}
		records[key] = line
	}
	return records
}

// authorizedKey is one line of an authorized_keys file.
type authorizedKey struct {
	line    string
	options string
	// id is the type and the base64, or the whole line if it is not well formed.
	id         string
	wellFormed bool
}

func parseKey(line string) authorizedKey {
	line = strings.TrimSpace(line)
	for _, start := range [...]int{0, endOfOptions(line)} {
		if words := strings.Fields(line[start:]); len(words) >= 2 && isKeyType(words[0]) {
			return authorizedKey{line: line, options: line[:start], id: words[0] + " " + words[1], wellFormed: true}
		}
	}
	return authorizedKey{line: line, id: line}
}

func isKeyType(word string) bool {
	return strings.HasPrefix(word, "ssh-") || strings.HasPrefix(word, "ecdsa-") ||
		strings.HasPrefix(word, "sk-") || strings.HasPrefix(word, "rsa-sha2-")
}

// endOfOptions finds the first blank outside double quotes.
func endOfOptions(line string) int {
	quoted := false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case strings.HasPrefix(line[i:], `\"`):
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == ' ' || c == '\t'):
			return i
		}
	}
	return len(line)
}
