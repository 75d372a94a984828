package rig

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"testing"
)

func TestTraceFindsEachForm(t *testing.T) {
	const secret = "correct horse battery\n"
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(bytes.Repeat([]byte(secret), 20))
	Must(t, w.Close())
	sum := sha256.Sum256([]byte(secret))
	for want, data := range map[string]string{
		"":                                "correct horse",
		"the text":                        "a correct horse battery.",
		"its SHA-256":                     string(sum[:]),
		"its SHA-256 in hex":              fmt.Sprintf("%x", sum),
		"the text, in base64":             "x" + base64.StdEncoding.EncodeToString([]byte("a"+secret)),
		"the text, compressed, in base64": base64.StdEncoding.EncodeToString(packed.Bytes()),
	} {
		Equal(t, "the form", Trace([]byte(data), secret), want)
	}
}
