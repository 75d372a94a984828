package document

import "strings"

// Resembles reports whether word looks like a misspelling of name.
func Resembles(word, name string) bool {
	if len(word) > 2*len(name)+8 {
		return false
	}
	word, name = letters(word), letters(name)
	allowed := 1
	switch {
	case len(name) <= 3:
		// Most short words are one letter from another, as uid is from id.
		allowed = 0
	case len(name) >= 9:
		allowed = 2
	}
	return withinEdits(word, name, allowed)
}

// OneEditApart reports whether one character added, dropped, changed or swapped
// turns a into b, however short they are. Case and punctuation do not count.
func OneEditApart(a, b string) bool { return withinEdits(letters(a), letters(b), 1) }

// letters drops case, and all that may stand between or around words.
func letters(word string) string {
	return strings.Map(func(r rune) rune {
		if r |= 0x20; 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, word)
}

// withinEdits reports whether so many letters added, dropped, changed or
// swapped can turn a into b.
func withinEdits(a, b string, edits int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) <= edits
	}
	if edits--; edits < 0 {
		return false
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return withinEdits(a[1:], b, edits) || withinEdits(a, b[1:], edits) || withinEdits(a[1:], b[1:], edits) ||
		swapped && withinEdits(a[2:], b[2:], edits)
}
