package test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestOneChangedFileAmongManyTouchesThatFileAlone(t *testing.T) {
	t.Parallel()
	r, root, config := newRunner(t), t.TempDir(), t.TempDir()+"/config.bu"
	files := rig.Files{}
	for i := range 1000 {
		files[fmt.Sprintf("/etc/data/%d/%d", i/100, i)] = fmt.Sprint(i)
	}
	writeFile(t, config, files.Butane(), 0o600)
	r.run(0, "apply", "--root", root, config)
	for path, text := range files {
		rig.Equal(t, path, readFile(t, root+path), text)
	}
	before := changeTimes(t, root)

	writeFile(t, config, files.With("/etc/data/5/500", "new").Butane(), 0o600)
	r.run(0, "apply", "--root", root, config)
	var touched []string
	for path, stamp := range changeTimes(t, root) {
		if stamp != before[path] && !strings.HasPrefix(path, "/var/lib/mcagent") {
			touched = append(touched, path)
		}
	}
	slices.Sort(touched)
	rig.Equal(t, "what was touched", strings.Join(touched, " "), "/etc/data/5 /etc/data/5/500")

	must(t, os.Remove(root+"/etc/data/9/999"))
	stdout, _ := r.run(2, "verify", "--root", root)
	rig.Contains(t, stdout, "/etc/data/9/999", "1 difference")
}
