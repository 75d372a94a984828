// Package display writes plans and other results for people to read. All text
// that comes from a config passes through [Escape], so that a config cannot
// drive the reader's terminal or forge a line of output.
package display

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape makes s safe to print within one line: control characters, marks that
// reorder text and bytes that are not UTF-8 are spelled as in Go.
func Escape(s string) string { return escape(s, "") }

// EscapeLines is like [Escape], but keeps newlines and tabs.
func EscapeLines(s string) string { return escape(s, "\n\t") }

func escape(s, keep string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r == utf8.RuneError || unsafeRune(r) }) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && n == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case unsafeRune(r) && !strings.ContainsRune(keep, r):
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			b.WriteString(s[:n])
		}
		s = s[n:]
	}
	return b.String()
}

func unsafeRune(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// JSON writes v, indented. It also escapes the control characters that JSON allows.
func JSON(w io.Writer, v any) error {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	if err := enc.Encode(v); err != nil {
		return err
	}
	out := buf.Bytes()
	for {
		i := bytes.IndexFunc(out, func(r rune) bool { return r != '\n' && unsafeRune(r) })
		if i < 0 {
			_, err := w.Write(out)
			return err
		}
		r, n := utf8.DecodeRune(out[i:])
		if _, err := fmt.Fprintf(w, `%s\u%04x`, out[:i], r); err != nil {
			return err
		}
		out = out[i+n:]
	}
}
