//go:build e2e

package pooltest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/yaml"

	"github.com/mcagent/mcagent/test/rig"
)

// health is how kstatus and Argo CD read an object.
type health struct {
	kstatus status.Status
	argoCD  string
}

var (
	current    = health{status.CurrentStatus, "Healthy"}
	inProgress = health{status.InProgressStatus, "Progressing"}
	suspended  = health{status.InProgressStatus, "Suspended"}
	failed     = health{status.FailedStatus, "Degraded"}
)

// healthOf reads an object with kstatus's library and with the shipped check, and returns both their messages.
func (k *kubernetes) healthOf(name string) (h health, kstatusMessage, argoCDMessage string) {
	object := &unstructured.Unstructured{}
	rig.Must(k.t, object.UnmarshalJSON([]byte(k.Kubectl(k.t, "get", name, "--output=json"))))
	result, err := status.Compute(object)
	rig.Must(k.t, err)

	text, err := os.ReadFile(filepath.Join(rig.Repo(k.t), "templates", "argocd", "health.yaml"))
	rig.Must(k.t, err)
	var configMap struct{ Data map[string]string }
	rig.Must(k.t, yaml.Unmarshal(text, &configMap))
	// Argo CD runs a check in this interpreter, and by default without the string library.
	l := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer l.Close()
	lua.OpenBase(l)
	l.SetGlobal("obj", toLua(l, object.Object))
	rig.Must(k.t, l.DoString(configMap.Data["resource.customizations.health."+object.GroupVersionKind().Group+"_"+object.GetKind()]))
	answer := l.ToTable(-1)
	return health{result.Status, answer.RawGetString("status").String()}, result.Message, answer.RawGetString("message").String()
}

func toLua(l *lua.LState, value any) lua.LValue {
	table := l.NewTable()
	switch v := value.(type) {
	case map[string]any:
		for key, item := range v {
			table.RawSetString(key, toLua(l, item))
		}
	case []any:
		for _, item := range v {
			table.Append(toLua(l, item))
		}
	case int64:
		return lua.LNumber(v)
	default:
		return lua.LString(fmt.Sprint(v))
	}
	return table
}

// is checks an object's health now.
func (k *kubernetes) is(name string, want health) {
	k.t.Helper()
	got, message, _ := k.healthOf(name)
	rig.Equal(k.t, "the health of "+name+" ("+message+")", got, want)
}

// becomes waits for an object's health, with a part of the message that both tools show.
func (k *kubernetes) becomes(name string, want health, part string) {
	k.t.Helper()
	rig.Eventually(k.t, fmt.Sprintf("%s to read as %v, with %q", name, want, part), func() error {
		got, first, second := k.healthOf(name)
		if got != want || !strings.Contains(first, part) || !strings.Contains(second, part) {
			return fmt.Errorf("it reads as %v: %q and %q", got, first, second)
		}
		return nil
	})
}

const workerPool, filesFragment = "mcp/worker", "mc/files"

func TestGitOpsToolsReadAPoolThroughItsLife(t *testing.T) {
	t.Parallel()
	k := newCluster(t)
	s := &site{backend: k, t: t, isCluster: true, out: map[string]bool{}}
	files := rig.Files{harmlessPath: "hello"}

	// Nothing is done before the controller has looked.
	s.setPool("")
	s.declareFiles(files)
	k.is(workerPool, inProgress)
	k.is(filesFragment, inProgress)
	a := s.addHosts("a")[0]
	s.start()
	k.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=2m", filesFragment, workerPool)
	rig.Equal(t, "the file once the pool is Ready", a.file(harmlessPath), "hello")
	k.becomes(workerPool, current, "")
	k.is(filesFragment, current)
	rig.Contains(t, k.Kubectl(t, "get", workerPool), "READY ", "REASON", "Complete")
	k.is("mc/"+k.Kubectl(t, "get", workerPool, "--output=jsonpath={.spec.configuration.name}"), current)

	// After an edit, the fragment is not done until the pool has ceased to be.
	s.stop()
	release := a.holdAt(drainRequest)
	s.declareFiles(files.With(rebootPath, "one"))
	k.is(filesFragment, inProgress)
	s.start()
	k.becomes(filesFragment, current, "")
	k.is(workerPool, inProgress)
	release()
	k.becomes(workerPool, current, "")
	rig.Equal(t, "reboots once the pool is Current", a.count(rebootRequest), 1)

	s.setPool("paused: true")
	k.becomes(workerPool, current, "")
	s.declareFiles(files.With(rebootPath, "two"))
	k.becomes(workerPool, suspended, "paused")
	s.setPool("requireApproval: always")
	k.becomes(workerPool, suspended, "waits for approval")

	a.onRequest(func(request string) error {
		if request == drainRequest {
			return errors.New("the drain is broken")
		}
		return nil
	})
	s.setPool("")
	k.becomes(workerPool, failed, "node a: ")
	k.is(filesFragment, current)
	a.onRequest(func(string) error { return nil })
	s.declareFiles(files.With(rebootPath, "three"))
	k.becomes(workerPool, current, "")

	// The nodes of a pool that is rolled back lack what is declared.
	s.run("rollback", "--pool", "worker")
	k.becomes(workerPool, failed, "rolled it back")
	s.declareFiles(files.With(rebootPath, "four"))
	k.becomes(workerPool, current, "")
}

func TestAnInvalidMachineConfigShowsItsOwnError(t *testing.T) {
	t.Parallel()
	k := newCluster(t)
	s := newSite(t, k, true)
	k.becomes(workerPool, current, "")
	s.declareFiles(rig.Files{harmlessPath: "hello"})
	s.declareFor("nobody", "stray", rig.Files{harmlessPath: "stray"})
	k.becomes("mc/stray", current, "")
	k.becomes(filesFragment, current, "")
	// A dump, with its status, is still a config.
	dump := k.Run(t, k.Kubectl(t, "get", filesFragment, "--output=yaml"), "sh", "-c", `"$0" validate - 2>&1`, rig.Binary(t))
	rig.Equal(t, "a warning in "+dump, strings.Contains(dump, "status"), false)

	// A render stops at its first error, but each fragment has its own.
	s.declare("files-1", rig.Files{"relative": ""}.Butane())
	s.declare("files-2", "variant: fcos\nversion: 9.9.9\n")
	k.becomes("mc/files-1", failed, "must begin with /")
	k.becomes("mc/files-2", failed, "9.9.9")
	k.becomes(workerPool, failed, "machineconfig/files-")
	k.is(filesFragment, current)
	k.Prints(t, []string{"Invalid", "9.9.9"}, "kubectl", "events", "--for=mc/files-2")
	rig.Contains(t, k.Kubectl(t, "get", "mc/files-2"), "False", "Invalid")
	k.remove("files-2")

	// Only a render finds this error. Showing it must not start the next render.
	s.declare("files-1", `{variant: fcos, version: 1.5.0, storage: {files: [{path: /etc/a, contents: {source: "data:,a", verification: {hash: sha256-`+strings.Repeat("0", 64)+`}}}]}}`)
	k.becomes("mc/files-1", failed, "do not match verification.hash")
	generation := func() string { return k.Kubectl(t, "get", "mc/files-1", "--output=jsonpath={.metadata.generation}") }
	before := generation()
	s.shows("cannot be rendered", "files-1")
	k.is(workerPool, failed)
	rig.Equal(t, "the generation of a fragment that nobody edits", generation(), before)

	s.declare("files-1", rig.Files{"/etc/a": "a"}.Butane())
	k.becomes("mc/files-1", current, "")
	k.becomes(workerPool, current, "")
}
