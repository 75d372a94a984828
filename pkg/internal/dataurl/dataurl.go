// Package dataurl reads and writes the data URLs of RFC 2397.
//
// The library that Ignition uses starts a goroutine for each URL, cannot
// stream, and quotes data in its errors. The tests hold this package against it.
package dataurl

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
)

const scheme = "data:"

// Is reports whether source is a data URL.
func Is(source string) bool {
	return len(source) >= len(scheme) && strings.EqualFold(source[:len(scheme)], scheme)
}

// Encode returns a URL for data, in the form that Clean gives.
func Encode(data []byte) string {
	return scheme + ";base64," + base64.StdEncoding.EncodeToString(data)
}

func split(source string) (payload string, isBase64, ok bool) {
	header, payload, ok := strings.Cut(source, ",")
	last := header[strings.LastIndexByte(header, ';')+1:]
	return payload, strings.EqualFold(strings.TrimSpace(last), "base64"), ok
}

// The classes of each byte, as a digit: 1 may stand in a URL, 3 in base64 too.
const (
	inURL    = 1
	inBase64 = 2
	classes  = "00000000000000000000000000000000" +
		"01001011111311133333333333110101" + // space to ?
		"13333333333333333333333333300001" + // @ to _
		"03333333333333333333333333300010" + // ` to DEL
		"0000000000000000000000000000000000000000000000000000000000000000" +
		"0000000000000000000000000000000000000000000000000000000000000000"
)

// span returns the length of the start of text whose bytes are all in class.
func span(text string, class byte) int {
	i := 0
	for ; len(text)-i >= 4; i += 4 {
		s := text[i : i+4]
		if classes[s[0]]&classes[s[1]]&classes[s[2]]&classes[s[3]]&class == 0 {
			break
		}
	}
	for i < len(text) && classes[text[i]]&class != 0 {
		i++
	}
	return i
}

// Clean checks a data URL, and returns it in a form that Ignition reads too.
// Base64 may be wrapped, percent-encoded or short of its padding.
func Clean(source string) (string, error) {
	payload, isBase64, ok := split(source)
	header := source[len(scheme) : len(source)-len(payload)]
	switch {
	case !ok:
		return "", errors.New(`the data URL has no comma; it is "data:,TEXT" or "data:;base64,BASE64"`)
	case !isBase64 && strings.Contains(strings.ToLower(header), "base64"):
		return "", errors.New(`in a data URL, ";base64" comes right before the comma`)
	case !isBase64:
		if !strings.HasPrefix(source, scheme) {
			source = scheme + header + payload
		}
		return source, checkEscaped(payload)
	case strings.HasPrefix(source, scheme) && strings.HasSuffix(header, ";base64,") && validBase64(payload):
		return source, nil
	}
	if unescaped, err := url.PathUnescape(payload); err == nil {
		payload = unescaped
	}
	payload = strings.TrimRight(strings.Join(strings.Fields(payload), ""), "=")
	if i := span(payload, inBase64); i < len(payload) {
		return "", fmt.Errorf("the data URL is not base64 at character %d of its data%s", i+1, templateHint(payload[i:]))
	}
	if len(payload)%4 == 1 {
		return "", errors.New("the base64 in the data URL is cut short")
	}
	return scheme + ";base64," + payload + "=="[:(4-len(payload)%4)%4], nil
}

func validBase64(payload string) bool {
	rest := payload[span(payload, inBase64):]
	return len(payload)%4 == 0 && (rest == "" || rest == "=" || rest == "==")
}

func checkEscaped(payload string) error {
	for i := span(payload, inURL); i < len(payload); i += 3 + span(payload[i+3:], inURL) {
		if payload[i] != '%' {
			return fmt.Errorf("character %d of the data URL's data must be percent-encoded, as a space is by %%20%s", i+1, templateHint(payload[i:]))
		}
		if i+2 >= len(payload) || unhex(payload[i+1])|unhex(payload[i+2]) > 0xf {
			return fmt.Errorf("the %% at character %d of the data URL's data lacks its two hex digits; write %% itself as %%25", i+1)
		}
	}
	return nil
}

func templateHint(rest string) string {
	if rest[0] == '{' || rest[0] == '$' || rest[0] == '<' {
		return " (is this a template that was not filled in?)"
	}
	return ""
}

func unhex(c byte) byte {
	switch {
	case '0' <= c && c <= '9':
		return c - '0'
	case 'a' <= c|0x20 && c|0x20 <= 'f':
		return c | 0x20 - 'a' + 10
	}
	return 0xff
}

// Append appends the data of a URL that Clean returned.
func Append(dst []byte, source string) []byte {
	payload, isBase64, _ := split(source)
	if isBase64 {
		// Clean has checked it.
		dst, _ = base64.StdEncoding.AppendDecode(dst, []byte(payload))
		return dst
	}
	dst = slices.Grow(dst, len(payload))
	n, _ := (&unescaper{payload}).Read(dst[len(dst):cap(dst)])
	return dst[:len(dst)+n]
}

// Open streams the data of a URL that Clean returned.
func Open(source string) io.Reader {
	payload, isBase64, _ := split(source)
	if isBase64 {
		return base64.NewDecoder(base64.StdEncoding, strings.NewReader(payload))
	}
	return &unescaper{payload}
}

type unescaper struct{ rest string }

func (u *unescaper) Read(p []byte) (int, error) {
	s, n := u.rest, 0
	if s == "" {
		return 0, io.EOF
	}
	for ; n < len(p) && s != ""; n++ {
		if s[0] == '%' {
			p[n], s = unhex(s[1])<<4|unhex(s[2]), s[3:]
		} else {
			p[n], s = s[0], s[1:]
		}
	}
	u.rest = s
	return n, nil
}
