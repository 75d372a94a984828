// Package version says which build of mcagent is running.
package version

import (
	"runtime/debug"
	"strings"
)

// release is set by the linker; see the Makefile.
var release string

// String returns the version, such as "1.2.0", or "devel" for a build that has none.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version[1:]
	}
	return "devel"
}
