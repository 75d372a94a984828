package sample

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Seed makes the properties of a test binary repeatable, unless its flags say otherwise.
// It is for TestMain.
func Seed(checks int) {
	for name, value := range map[string]string{"seed": "1", "checks": fmt.Sprint(checks), "nofailfile": "true"} {
		if err := flag.Set("rapid."+name, value); err != nil {
			panic(err)
		}
	}
}

// Tree describes each node below root by path: type, mode, owner, attributes and
// contents. It leaves out mcagent's state, and the paths in skip with all below them.
func Tree(root string, skip ...string) (map[string]string, error) {
	tree := map[string]string{}
	return tree, filepath.WalkDir(root, func(name string, d fs.DirEntry, err error) error {
		path := strings.TrimPrefix(name, root)
		switch skipped := path == "/var" || slices.Contains(skip, path); {
		case err != nil || path == "":
			return err
		case skipped && d.IsDir():
			return filepath.SkipDir
		case skipped:
			return nil
		}
		var st syscall.Stat_t
		if err := syscall.Lstat(name, &st); err != nil {
			return err
		}
		contents, notLink := os.Readlink(name)
		if notLink != nil && !d.IsDir() {
			data, err := os.ReadFile(name)
			if contents = string(data); err != nil {
				return err
			}
		}
		// The order of SSH keys depends on which were there before, and means nothing.
		if strings.Contains(path, "/.ssh/") {
			contents = strings.Join(slices.Sorted(strings.Lines(contents)), "")
		}
		attribute := make([]byte, 64)
		n, _ := unix.Lgetxattr(name, Attribute, attribute)
		tree[path] = fmt.Sprintf("%o %d:%d %s %q", st.Mode, st.Uid, st.Gid, attribute[:max(n, 0)], contents)
		return nil
	})
}

// Attribute is the extended attribute that Tree shows.
const Attribute = "user.sample"
