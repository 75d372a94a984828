// Package symlink follows the symbolic links in a path as a chroot would. It
// does no I/O: the caller says what each path holds.
package symlink

import (
	"errors"
	"path"
	"strings"
)

// MaxLinks is how many links the kernel follows in one path.
const MaxLinks = 40

// ErrLoop is what Resolve returns for a path that the kernel would give up on.
var ErrLoop = errors.New("too many levels of symbolic links")

// Resolve gives the real path that name leads to: absolute, clean and free of
// links. Neither ".." nor an absolute link leads above the root.
//
// It calls readlink for each element on the way, in order, with a path whose
// parent is real. readlink gives a link's text, or "" for anything else, so a
// missing element is taken as written. An error from readlink ends the walk and
// is returned as it is, which lets a caller stop at a missing element or refuse
// a link.
func Resolve(name string, readlink func(path string) (string, error)) (string, error) {
	resolved, links := "/", 0
	for rest := name; rest != ""; {
		var element string
		element, rest, _ = strings.Cut(rest, "/")
		switch element {
		case "", ".":
			continue
		case "..":
			resolved = path.Dir(resolved)
			continue
		}
		next := strings.TrimSuffix(resolved, "/") + "/" + element
		target, err := readlink(next)
		if err != nil {
			return "", err
		}
		if target == "" {
			resolved = next
			continue
		}
		if links++; links > MaxLinks {
			return "", ErrLoop
		}
		if path.IsAbs(target) {
			resolved = "/"
		}
		rest = target + "/" + rest
	}
	return resolved, nil
}
