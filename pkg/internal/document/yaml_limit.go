package document

import "strings"

// lineOverValueLimit returns the line on which YAML text passes a limit on its
// values, or 0. The library builds a whole document before we can count it, at
// some hundred bytes a value, so this counts the punctuation that begins a value.
// It only estimates: the exact count follows when the document is read.
func lineOverValueLimit(text string, limit int) int {
	if len(text) <= limit {
		return 0
	}
	values, flowDepth := 0, 0
	// Most punctuation is plain text unless a value may begin here.
	mayBegin := true
	for i := 0; i < len(text); i++ {
		c, rest := text[i], text[i+1:]
		beforeSpace := rest == "" || rest[0] <= ' '
		switch {
		case c <= ' ':
			mayBegin = mayBegin || c == '\n' && flowDepth == 0
		case c == '#' && (i == 0 || text[i-1] <= ' '):
			i += lengthBefore(rest, "\n")
		case mayBegin && (c == '&' || c == '!'):
			i += lengthBefore(rest, " \n")
		case mayBegin && c == '"':
			i += max(closingQuote(text[i:]), 0)
		case mayBegin && c == '\'':
			i += lengthBefore(rest, "'") + 1
		case mayBegin && (c == '|' || c == '>'):
			i += blockScalarLength(text[strings.LastIndexByte(text[:i], '\n')+1:], rest)
		case mayBegin && (c == '[' || c == '{'):
			values, flowDepth = values+1, flowDepth+1
		case flowDepth > 0 && (c == ']' || c == '}'):
			flowDepth--
		case flowDepth > 0 && (c == ',' || c == ':'):
			if mayBegin = c == ',' || beforeSpace; c == ',' {
				values++
			}
		case beforeSpace && (c == ':' || mayBegin && (c == '-' || c == '?')):
			values, mayBegin = values+1, true
		default:
			mayBegin = false
		}
		if values > limit {
			return 1 + strings.Count(text[:i], "\n")
		}
	}
	return 0
}

// lengthBefore returns the length of text before the first of chars.
func lengthBefore(text, chars string) int {
	if i := strings.IndexAny(text, chars); i >= 0 {
		return i
	}
	return len(text)
}

// blockScalarLength returns how much of rest belongs to a block scalar. Its
// header is on the line with which headerLine begins, and ends where rest begins.
func blockScalarLength(headerLine, rest string) int {
	indent := func(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }
	length, least, first := 0, indent(headerLine)+1, true
	for line := range strings.Lines(rest) {
		if length > 0 && strings.TrimSpace(line) != "" {
			if indent(line) < least {
				break
			}
			if first {
				least, first = indent(line), false
			}
		}
		length += len(line)
	}
	return length
}
