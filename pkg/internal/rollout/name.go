package rollout

import (
	"encoding/hex"
	"strings"
)

const (
	renderPrefix = "rendered-"
	// nameBytes of a render's digest go into its name.
	nameBytes = 16
)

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
