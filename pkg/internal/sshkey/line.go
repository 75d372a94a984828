// Package sshkey reads the lines of authorized_keys files, and finds the SSH keys
// that a config declares. It does no I/O of its own.
package sshkey

import (
	"crypto/sha256"
	"encoding/base64"
	"strings"
)

// Parse identifies a line of an authorized_keys file, whose key may follow some
// options. The ID is the type and the base64, or the whole line if it is not well formed.
func Parse(line string) (id string, wellFormed bool) {
	line = strings.TrimSpace(line)
	for _, start := range [...]int{0, endOfOptions(line)} {
		if words := strings.Fields(line[start:]); len(words) >= 2 && isType(words[0]) {
			return words[0] + " " + words[1], true
		}
	}
	return line, false
}

// isType reports whether a word names one of SSH's types of key.
func isType(word string) bool {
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

// Fingerprint names the key in a line as ssh-keygen -l does. It is empty for a
// comment, and for any other line that lets nobody in.
func Fingerprint(line string) string {
	id, wellFormed := Parse(line)
	_, encoded, _ := strings.Cut(id, " ")
	blob, err := base64.StdEncoding.DecodeString(encoded)
	if !wellFormed || err != nil || strings.HasPrefix(strings.TrimSpace(line), "#") {
		return ""
	}
	sum := sha256.Sum256(blob)
	return "SHA256:" + base64.RawStdEncoding.EncodeToString(sum[:])
}

// Without returns a user's text without the lines whose keys drop picks. All other bytes stay.
func Without(text []byte, user string, drop func(Key) bool) []byte {
	kept := make([]byte, 0, len(text))
	for line := range strings.Lines(string(text)) {
		if fingerprint := Fingerprint(line); fingerprint == "" || !drop(Key{user, fingerprint}) {
			kept = append(kept, line...)
		}
	}
	return kept
}
