package rollout

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

const (
	renderPrefix = "rendered-"
	// nameBytes of a render's digest go into its name.
	nameBytes = 16
)

// RenderName names a pool's render after the parts that make up its content.
func RenderName(pool string, parts ...[]byte) string {
	h := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(h, "%d:%s", len(part), part)
	}
	return renderPrefix + pool + "-" + hex.EncodeToString(h.Sum(nil)[:nameBytes])
}

// PoolOfRender returns the pool that a config's name says it was rendered for.
func PoolOfRender(name string) (pool string, ok bool) {
	rest, ok := strings.CutPrefix(name, renderPrefix)
	i := strings.LastIndexByte(rest, '-')
	if !ok || i <= 0 {
		return "", false
	}
	if sum, err := hex.DecodeString(rest[i+1:]); err != nil || len(sum) != nameBytes {
		return "", false
	}
	return rest[:i], true
}
