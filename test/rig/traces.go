package rig

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"io"
	"regexp"
)

var base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{16,}`)

// Trace says in which form data gives a secret away, or "" if it does not. It looks for the
// text and its SHA-256, also inside each run of base64 and each stream of gzip, at any depth.
func Trace(data []byte, secret string) string {
	sum := sha256.Sum256([]byte(secret))
	for form, trace := range map[string]string{
		"the text": string(bytes.TrimSpace([]byte(secret))), "its SHA-256": string(sum[:]), "its SHA-256 in hex": hex.EncodeToString(sum[:6]),
	} {
		if bytes.Contains(data, []byte(trace)) {
			return form
		}
	}
	for _, run := range base64Run.FindAll(data, -1) {
		// The run may begin with letters that are no part of the encoding.
		for skip := range 4 {
			decoded, _ := base64.RawStdEncoding.DecodeString(string(run[skip:]))
			if form := Trace(decoded, secret); form != "" {
				return form + ", in base64"
			}
		}
	}
	for i := range data {
		if !bytes.HasPrefix(data[i:], []byte("\x1f\x8b\x08")) {
			continue
		}
		if r, err := gzip.NewReader(bytes.NewReader(data[i:])); err == nil {
			unpacked, _ := io.ReadAll(r)
			if form := Trace(unpacked, secret); form != "" {
				return form + ", compressed"
			}
		}
	}
	return ""
}
