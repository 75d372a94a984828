package test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

// Each is refused by a process that may not map more than 512 MiB of data.
func TestInputPastALimitIsRefusedUnderAMemoryCap(t *testing.T) {
	const head = `{"ignition": {"version": "3.4.0"}, "storage": {"files": [`
	aliases := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	var entries strings.Builder
	for i := range 100_001 {
		fmt.Fprintf(&entries, `{"path": "/%d"},`, i)
	}
	// Members of a gzip stream may follow each other.
	var member bytes.Buffer
	w := gzip.NewWriter(&member)
	_, _ = w.Write(make([]byte, 1<<20))
	must(t, w.Close())
	bomb := base64.StdEncoding.EncodeToString(bytes.Repeat(member.Bytes(), 4096))

	for name, c := range map[string]struct {
		text, want string
		size       int64
	}{
		"huge":      {want: "larger than the limit of 256 MiB", size: 4 << 30},
		"deep JSON": {text: strings.Repeat(`{"a":`, 1e6), want: "deeper than the limit of 100 levels"},
		"deep YAML": {text: "a: " + strings.Repeat("[", 1e6), want: "deeper than the limit of 100 levels"},
		"aliases":   {text: aliases, want: "aliases expand past the limit"},
		"entries":   {text: head + entries.String() + `{"path": "/a"}]}}`, want: "100002 entries: the limit is 100000"},
		"gzip bomb": {text: head + `{"path": "/a", "contents": {"compression": "gzip", "source": "data:;base64,` + bomb + `"}}]}}`, want: "--max-file-size"},
	} {
		t.Run(name, func(t *testing.T) {
			root, file := t.TempDir(), filepath.Join(t.TempDir(), "config")
			writeFile(t, file, c.text, 0o644)
			must(t, os.Truncate(file, max(c.size, int64(len(c.text)))))
			cmd := exec.Command("sh", "-c", `ulimit -d 524288; exec "$@"`, "sh", rig.Binary(t), "apply", "--root", root, file)
			out, _ := cmd.CombinedOutput()
			named := bytes.Contains(out, []byte(c.want))
			if left, _ := os.ReadDir(root); cmd.ProcessState.ExitCode() != 1 || !named || len(left) > 0 {
				t.Errorf("got %v, left %v, and the message:\n%.500s", cmd.ProcessState, left, out)
			}
		})
	}
}
