// Package gctune puts off the first garbage collection, so that most commands end
// without one. It acts when it is imported, since the Kubernetes libraries fill
// the runtime's first 4 MiB before main begins.
package gctune

import (
	"os"
	"runtime"
	"runtime/debug"
)

// firstPercent makes the first collection begin near 20 MiB.
const firstPercent = 600

func init() { //nolint:gochecknoinits // main is too late.
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(firstPercent)
	// With a pointer in it, the object shares its memory with no other.
	runtime.AddCleanup(new(*byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
