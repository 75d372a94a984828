package test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

// A package may import only those of earlier layers, and its own subpackages.
var layers = []string{
	"version heap bell wait atomicfile filelock dataurl tree unit registry", "schema", "ignition", "butane",
	"config", "policy kargs fetch", "plan rollout", "store host display", "boot update", "target", "daemon", "kube xds", "cli",
}

// pure packages decide, and do no I/O.
var pure = []string{"plan", "policy", "kargs", "unit", "rollout"}

var (
	impureImports = []string{"os", "os/exec", "syscall", "net/http", "log", "log/slog", "math/rand", "math/rand/v2", "crypto/rand", "golang.org/x/sys/unix", "k8s.io/klog/v2"}
	impureCalls   = []string{"time.Now", "time.Since", "time.Sleep", "config.Load", "net.Dial", "net.Listen", "filepath.Glob", "fmt.Print", "fmt.Println", "fmt.Printf"}
	// A reboot goes through the target's systemd.
	forbiddenCalls = []string{"unix.Reboot", "syscall.Reboot"}
)

// layerOf takes a path below pkg/.
func layerOf(path string) (name string, layer int) {
	name, _, _ = strings.Cut(strings.TrimPrefix(path, "internal/"), "/")
	return name, slices.IndexFunc(layers, func(names string) bool { return slices.Contains(strings.Fields(names), name) })
}

func TestTheLayersAreInOrderAndThePlannerDoesNoIO(t *testing.T) {
	top := filepath.Join(rig.Repo(t), "pkg") + "/"
	must(t, filepath.WalkDir(top, func(file string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") {
			return err
		}
		name, layer := layerOf(strings.TrimPrefix(file, top))
		if layer < 0 {
			t.Errorf("%s is in no layer", file)
		}
		source, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, spec := range source.Imports {
			path := strings.Trim(spec.Path.Value, `"`)
			if ours, ok := strings.CutPrefix(path, "github.com/mcagent/mcagent/pkg/"); ok {
				if other, its := layerOf(ours); other != name && its >= layer {
					t.Errorf("%s imports %s, which is not below it", file, ours)
				}
			} else if slices.Contains(pure, name) && slices.Contains(impureImports, path) {
				t.Errorf("%s imports %s", file, path)
			}
		}
		for node := range ast.Preorder(source) {
			if s, ok := node.(*ast.SelectorExpr); ok {
				if from, ok := s.X.(*ast.Ident); ok {
					if call := from.Name + "." + s.Sel.Name; slices.Contains(forbiddenCalls, call) || slices.Contains(pure, name) && slices.Contains(impureCalls, call) {
						t.Errorf("%s uses %s", file, call)
					}
				}
			}
		}
		return nil
	}))
}
